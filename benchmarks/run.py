"""Every benchmark, one after the other. Needs the extra `bench`.

python benchmarks/run.py [--quick] [--seed N]
"""

import subprocess
import sys
from pathlib import Path

for name in ("storm", "pql", "steps", "compile", "chance", "scale", "features"):
    print(f"\n== {name}", flush=True)
    subprocess.run(
        [sys.executable, Path(__file__).with_name(f"{name}.py"), *sys.argv[1:]], check=True
    )
