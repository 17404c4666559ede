"""`python -m cfpdsl`."""

from cfpdsl.cli import main

main()
