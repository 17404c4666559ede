"""Every benchmark, one after the other. Needs the extra `bench`.

python benchmarks/run.py [--quick] [--seed N]
"""

import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
failed = []
for script in sorted(HERE.glob("*.py")):
    if "main(run, __doc__" in script.read_text(encoding="utf-8") and script.stem != "run":
        print(f"\n== {script.stem}", flush=True)
        if subprocess.run([sys.executable, script, *sys.argv[1:]]).returncode:
            failed.append(script.stem)
sys.exit(f"\nFailed: {', '.join(failed)}" if failed else 0)
