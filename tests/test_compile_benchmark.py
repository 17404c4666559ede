"""The compiler's benchmark runs, and its checks of the state counts pass."""

import runpy
from pathlib import Path


def test_the_quick_run(tmp_path):
    (tmp_path / "weak.ltlf").write_text("G(a -> X b) & F(X[!] a)\n")
    benchmark = runpy.run_path(Path(__file__).parent.parent / "benchmarks" / "compile.py")
    rows = {row["case"]: row for row in benchmark["run"](quick=True, folder=tmp_path)}
    assert rows["reach"]["states"] == 2
    assert rows["weak"]["suite"] == "files"
    assert all(row["ours"] > 0 for row in rows.values())
