"""The benchmarks, and the scripts that run the paper's evaluation."""

import numpy as np
import pytest


def test_the_product_gives_each_answer_its_known_row(script):
    cases = script("paper_cases")
    for experiment in cases.EXPERIMENTS.values():
        product = cases.Product(experiment, experiment.prefs)
        found = {product.row(answer.actions) for answer in experiment.exact()}
        assert found == experiment.rows


def test_q_learning_finds_the_shortest_safe_path(script):
    experiment = script("paper_cases").EXPERIMENTS["unsafe-treasure"]
    learnt = script("qlearning").q_learning(experiment, ["G safe"], seed=0)
    assert learnt.row == ((True,), 2, 15) and 0 < learnt.converged < 20_000
    assert learnt.curve[-1][1] == pytest.approx(-sum(0.95**t for t in range(15)))


def test_one_command_prints_the_table_and_draws_the_plot(script, tmp_path, capsys):
    pytest.importorskip("matplotlib", reason="the plots need matplotlib")
    script("paper").main(["--seeds", "1", "--only", "unsafe-treasure", "--out", str(tmp_path)])
    printed = capsys.readouterr().out
    assert "Online found 3 of 3 rows." in printed and "QL-ST" in printed
    assert (tmp_path / "unsafe-treasure.png").read_bytes().startswith(b"\x89PNG")


def test_dijkstra_and_storm_give_our_front(script):
    pytest.importorskip("stormpy")
    row = script("storm").measure(8, 8, 4, seed=3)  # which compares the three fronts
    assert row["answers"] > 2 and row["Storm solving ms"] < row["Storm script ms"]


def test_the_quick_run_of_the_compiler(script, tmp_path):
    (tmp_path / "weak.ltlf").write_text("G(a -> X b) & F(X[!] a)\n")
    benchmark = script("compile")
    rows = {row["case"]: row for row in benchmark.run(quick=True, folder=tmp_path)}
    assert rows["reach"]["states"] == 2
    assert rows["weak"]["suite"] == "files"
    assert all(row["ours"] > 0 for row in rows.values())
    assert "\nweak " in benchmark.report(list(rows.values()))


def test_the_seed_picks_the_slippery_map(script):
    first, again, other = (script("stochastic").lake(12, n)[0].unwrapped.desc for n in (0, 0, 1))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
