"""Paths over the grid, variables over time, the regions of rules, and the trade-off chart."""

import re
import runpy
from itertools import groupby, pairwise
from pathlib import Path
from xml.etree import ElementTree

import gymnasium as gym
import numpy as np
import pytest
from cars import first_rule, patches, searched
from lakes import greedy
from tables import ask, load_case

import cfpdsl
from cfpdsl import parse, query, verify
from cfpdsl.envs import Cliffwalking, Restaurant
from cfpdsl.show.chart import Line, Point, chart
from cfpdsl.spec import loads

DOCS = Path(__file__).parent.parent / "docs"


def elements(drawing, tag):
    return ElementTree.fromstring(drawing.svg).findall(f".//{{*}}{tag}")


def words(drawing):
    return [element.text for element in elements(drawing, "text")]


def tracks(drawing):
    """The cells that each drawn path passes through."""
    found = []
    for path in elements(drawing, "path"):
        if path.get("class") == "track":
            numbers = list(map(float, re.findall(r"[\d.]+", path.get("d"))))
            corners = [complex(*pair) for pair in zip(numbers[::2], numbers[1::2])]
            spots = [a + (b - a) * i / 99 for a, b in pairwise(corners) for i in range(100)]
            found.append([c for c, _ in groupby((z.imag // 40, z.real // 40) for z in spots)])
    return found


def cells(answer):
    return [cell for cell, _ in groupby(answer.run.cells)]


@pytest.fixture(scope="module")
def result():
    env = Cliffwalking()
    return query(env, env.reference, "F(treasure)", parse("G(safe)").named("<safe & sound>"))


def test_the_paths_are_the_runs(result):
    drawing = result.draw()
    assert tracks(drawing) == [cells(answer) for answer in result]
    assert "3 (5 deviations): F(treasure), <safe & sound>" in words(drawing)
    assert [t.text for t in elements(drawing, "title")][:2] == ["step 0", "step 2"]
    assert tracks(result[2].diff(result[1]).draw()) == [cells(result[1]), cells(result[2])]
    assert tracks(result.draw(answers=[-1, result[1]])) == [cells(result[i]) for i in (0, 3, 1)]


def test_an_answer_keeps_its_colour(result):
    def colours(drawing):
        groups = elements(drawing, "g")
        return [g.get("stroke") for g in groups if g.find("{*}path[@class='track']") is not None]

    own = colours(result.draw())
    assert len(set(own)) == 4
    assert colours(result.draw(answers=3)) == [own[0], own[3]]
    assert colours(result[2].diff(result[1]).draw()) == own[1:3]
    assert list(dict.fromkeys(colours(result.draw(apart=True)))) == own
    assert [point.get("fill") for point in elements(result.plot(), "circle")] == own


def test_a_map_has_a_key_and_marks_the_cells_of_the_preferences(result):
    drawing = result.draw()
    assert {"cliff", "goal", "start", "a deviation", "safe does not hold"} <= set(words(drawing))
    assert "C" not in words(drawing)
    signs = next(p for p in elements(drawing, "path") if p.get("class") == "landmarks").get("d")
    marked = {(int(y) // 40, int(x) // 40) for x, y in re.findall(r"M(\d+) (\d+)", signs)}
    env = Cliffwalking()
    unsafe = {env.locate(obs) for obs in range(72) if "safe" not in env.labels(obs)}
    assert marked == unsafe | {(0, 6)}


def test_tangled_runs_get_a_map_each():
    env = Restaurant()
    result = query(env, env.reference, 'F(left == "served" & right == "waiting")')
    drawing = result.draw()
    assert drawing.svg.count('class="board"') == 2
    assert tracks(drawing) == [cells(answer) for answer in result]
    assert result.draw(apart=False).svg.count('class="board"') == 1


def test_of_a_large_map_only_the_part_in_use_is_shown():
    env = Cliffwalking(["." * 300] * 150 + ["." * 150 + "S.GT" + "." * 146] + ["." * 300] * 149)
    result = query(env, env.reference, "G(!did(right))", max_deviations=0)
    assert len(result.draw().svg) < 3000
    assert "only rows 148-" in str(result[0].diff())


def test_the_chart_puts_each_answer_at_its_figures(result):
    drawing = result.plot()
    points = {
        c.get("data-key"): (float(c.get("cx")), float(c.get("cy")))
        for c in elements(drawing, "circle")
    }
    (x0, y0), (x3, y3) = points["reference"], points["3"]
    assert x3 > x0 and y3 < y0
    assert points["1"] == pytest.approx((x0 + (x3 - x0) * 2 / 5, (y0 + y3) / 2), abs=0.1)
    assert {"deviations", "preferences met", "1: <safe & sound>"} <= set(words(drawing))
    assert {"return", "-20"} <= set(words(result.plot(y="return")))


def test_a_soft_preference_is_charted_by_its_violations():
    env = Cliffwalking()
    assert "violations of soft(G(safe))" in words(query(env, env.reference, "soft(G(safe))").plot())


@pytest.mark.parametrize("ys", [[], [0], [1e-7, 3e-7], [-5e8, 2], [0.3, 0.3], [1, float("nan")]])
def test_any_figures_stay_inside_the_chart(ys):
    points = [Point(i / 3, y, "a") for i, y in enumerate(ys)]
    drawing = chart(points, "x", "y", [Line([p[:2] for p in points], label="b")])
    circles = elements(drawing, "circle")
    assert len(circles) == sum(y == y for y in ys)
    assert all(0 < float(c.get("cx")) < 640 and 0 < float(c.get("cy")) < 320 for c in circles)


def spots(path):
    return np.array(re.findall(r"(-?[\d.]+) (-?[\d.]+)", path.get("d")), float)


def paths(drawing, kind):
    return [path for path in elements(drawing, "path") if path.get("class") == kind]


def test_each_variable_is_drawn_over_time_with_its_threshold_and_the_deviations():
    result = searched()
    drawing = result.draw()
    lines, thresholds = paths(drawing, "signal"), paths(drawing, "threshold")
    assert {"x", "v", "0.45", "0.02"} <= set(words(drawing)) and len(lines) == 4
    for i, threshold in enumerate([0.45, 0.02]):
        for line, answer in zip(lines[2 * i :], result):
            values, heights = np.array(answer.observations)[:, i], spots(line)[:, 1]
            scale = np.polyfit(values, heights, 1)
            assert scale[0] < 0 and np.polyval(scale, values) == pytest.approx(heights, abs=0.1)
            assert np.polyval(scale, threshold) == pytest.approx(
                spots(thresholds[i])[0, 1], abs=0.1
            )
        marks = spots(paths(drawing, "deviations")[i])
        assert np.array_equal(marks, spots(lines[2 * i + 1])[list(result[1].run.deviating)])
    assert len(paths(result[1].diff().draw(), "signal")) == 4


def test_a_rule_fires_inside_its_region_and_rates_have_their_intervals():
    result = patches()
    drawing, answer = result.draw(), result[1]
    runs = [example.episode for example in answer.evaluation.examples]
    rules = [first_rule(*step) for run in runs for step in zip(run.observations, run.proposed)]
    for n, (region, fires) in enumerate(
        zip(*(paths(drawing, k) for k in ("region", "fires")), strict=True)
    ):
        ((x, y, width, height),) = re.findall(r"M(\d+) (\d+)h(\d+)v(\d+)", region.get("d"))
        inside = spots(fires) - [int(x), int(y)]
        assert len(inside) == rules.count(n) > 0
        assert (inside > -1).all() and (inside < [int(width) + 1, int(height) + 1]).all()
        assert int(width) * int(height) < 0.5 * 340 * 176
    low, high = answer.intervals["probability"]
    assert any(f"({100 * low:.1f}-{100 * high:.1f})" in line for line in words(drawing))
    assert len(paths(drawing, "interval")) == 1


def test_a_patch_prints_as_statements_that_load_again():
    answer = patches()[1]
    text = str(patches())
    block = "\n".join(line.strip() for line in text.splitlines() if line.startswith("    "))
    assert tuple(loads(block).rules) == tuple(answer.rules)
    assert "# fires on 3 steps an episode; without it, 25.0%" in block and "nan" not in block
    assert "of 8 fresh episodes (the reference: 0%), overriding" in " ".join(text.split())
    assert f"fails on seed {answer.failing_seed}" in " ".join(text.split())


def test_runs_from_other_starts_are_drawn_without_the_maps_own():
    env = gym.make("Taxi-v4")
    found = verify(env, greedy(env), "G !(row = 2 & col = 3)", episodes=10)
    diff = found.reference.diff()
    assert found.reference.run.cells[0] != (3, 0) and "S" in found.reference.problem.grid.rows[3]
    assert "start" not in words(diff.draw()) and " S" not in str(diff)


def test_with_no_map_and_no_numbers_there_is_nothing_to_draw():
    with pytest.raises(cfpdsl.Error, match="no map and no numeric variables"):
        ask(load_case("staying-safe")).draw()


def test_saving_and_bad_arguments(result, tmp_path):
    drawing = result.draw(tmp_path / "paths.svg")
    assert (tmp_path / "paths.svg").read_text() == drawing._repr_svg_()
    with pytest.raises(cfpdsl.Error, match="SVG"):
        drawing.save(tmp_path / "paths.png")
    with pytest.raises(cfpdsl.Error, match="Did you mean 'steps'"):
        result.plot(y="step")
    with pytest.raises(cfpdsl.Error, match="answers"):
        result.draw(answers="all")


def test_a_result_shows_itself_in_a_notebook(result):
    html = result._repr_html_()
    assert (
        html.count("<tr") == 5
        and "At every step, safe holds." in html
        and "&lt;safe &amp; sound&gt;" in html
        and "<svg" in html
    )


def test_the_pictures_in_the_docs_are_current():
    for name, drawing in runpy.run_path(DOCS / "pictures.py")["drawings"]().items():
        assert (DOCS / "img" / name).read_text() == drawing.svg, "run docs/pictures.py"
