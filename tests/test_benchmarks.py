"""The benchmarks, and the scripts that run the paper's evaluation."""

import numpy as np
import pytest


def test_the_product_gives_each_answer_its_known_row(script):
    cases = script("paper_cases")
    for experiment in cases.EXPERIMENTS.values():
        product = cases.Product(experiment, experiment.prefs)
        env, found = cases.VectorRewards(product, 5), set()
        for answer in experiment.exact():
            env.reset()
            _, rewards, ends, _, _ = zip(*map(env.step, answer.actions))
            assert ends[-1] and sum(rewards)[0] == answer.steps - 6 * answer.deviations
            found.add(product.row(env.actions))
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


def test_the_fast_tracker_takes_the_actions_of_pqls_own(script):
    peer = pytest.importorskip("morl_baselines.multi_policy.pareto_q_learning.pql")
    cases = script("paper_cases")
    experiment = cases.EXPERIMENTS["staying-safe"]
    env = cases.VectorRewards(cases.Product(experiment, experiment.prefs), 5)
    agent = peer.PQL(env, np.array([-80, -1, -2]), 0.95, seed=0, log=False)
    vectors = list(agent.train(1_500, env))
    ours = list(script("pql").tracked(agent, env, vectors))
    assert len(ours) > 1
    for vector, actions in zip(vectors, ours):
        agent.track_policy(vector, env)
        assert env.actions == actions


def test_the_quick_run_of_the_compiler(script, tmp_path):
    (tmp_path / "weak.ltlf").write_text("G(a -> X b) & F(X[!] a)\n")
    benchmark = script("compile")
    rows = {row["case"]: row for row in benchmark.run(quick=True, folder=tmp_path)}
    assert rows["reach"]["states"] == 2
    assert rows["weak"]["suite"] == "files"
    assert all(row["ours"] > 0 for row in rows.values())
    assert "\nweak " in benchmark.report(list(rows.values()))


def test_the_seed_picks_the_slippery_map(script):
    first, again, other = (script("chance").lake(12, n)[0].unwrapped.desc for n in (0, 0, 1))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
