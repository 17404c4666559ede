"""Every benchmark that needs no outside files, one after the other. Needs the extra `bench`.

    python benchmarks/run.py [--quick] [--seed N]

`search.py` and `repair.py` take a folder of trained agents, and `paper.py` draws plots.
"""

import subprocess
import sys
from pathlib import Path

failed = []
for name in ("storm", "scale", "steps", "compile", "stochastic", "features"):
    print(f"\n== {name}", flush=True)
    script = Path(__file__).with_name(f"{name}.py")
    if subprocess.run([sys.executable, script, *sys.argv[1:]]).returncode:
        failed.append(name)
sys.exit(f"\nFailed: {', '.join(failed)}" if failed else 0)
