"""The HTML page: its data, its frames, and how it behaves in a browser."""

import base64
import io
import json
import os
import re

import gymnasium as gym
import numpy as np
import pytest
from browser import CHROMIUM, drive
from tables import ask, load_case

from cfpdsl import RETURN, load_result, parse, query, to_rm
from cfpdsl.envs import Cliffwalking
from cfpdsl.show import frames
from cfpdsl.show.png import png

in_browser = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")
NASTY = "</script></template><img src=x onerror=alert(1)><!-- {0} é"
SEE = """
const see = () => all(".side").filter((side) => !side.hidden).map((side) => ({
  title: one("h2", side).textContent,
  words: one(".words", side).textContent,
  doing: one(".doing", side).textContent,
  lit: all(".state.lit", side).map((state) => Number(state.dataset.state)),
  badges: all("figcaption span", side).map((badge) => badge.textContent),
  cell: ["cy", "cx"].map((axis) => Math.floor(one(".walker", side)?.getAttribute(axis) / 40)),
}));
const slide = (step) => { slider.value = step; slider.dispatchEvent(new Event("input")); };
"""


def data_of(page):
    return json.loads(re.search('<script id="data"[^>]*>(.*?)</script>', page)[1])


def pixels(png):
    image = pytest.importorskip("PIL.Image", reason="Pillow reads the frames back")
    png = base64.b64decode(png.partition(",")[2]) if isinstance(png, str) else png
    return np.asarray(image.open(io.BytesIO(png)).convert("RGB"))


def lake(**options):
    env = gym.make("FrozenLake-v1", is_slippery=False, **options)
    policy = [1, 2, 1, 0, 1, 0, 1, 0, 2, 1, 1, 0, 0, 2, 2, 0]
    return env, query(env, policy, "F(corner)", labels={"corner": lambda obs: obs == 3})


def cliff(*prefs, env=None, **options):
    env = env or Cliffwalking()
    return query(env, env.reference, *prefs, **options)


@in_browser
def test_the_player_follows_both_runs(tmp_path):
    prefs = ["F(treasure)", "G(safe | WX(safe))"]
    result = cliff(*prefs)
    script = """
    const opening = see()[1].doing, steps = [];
    for (let step = 0; step <= slider.max; step++) { slide(step); steps.push(see()); }
    all(".answers tbody tr")[1].click();
    const clicked = [see()[1].title, one("#diff .headline").textContent, location.hash];
    one('[data-key="2"]').dispatchEvent(new MouseEvent("click"));
    const visited = [1, 2, 3, 4].map(() => (one("#next").click(), Number(slider.value)));
    one("#play").click();
    await new Promise((done) => setTimeout(done, 15000));
    const played = [slider.value, one("#play").textContent];
    all(".answers tbody tr")[0].click();
    const fetched = performance.getEntriesByType("resource").length;
    return { opening, steps, clicked, visited, played, alone: see().length, fetched };
    """
    seen = drive(result.to_html(), SEE + script, tmp_path)
    assert "instead of right" in seen["opening"]
    assert len(seen["steps"]) == result[-1].steps + 1
    for step, sides in enumerate(seen["steps"]):
        for side, answer in zip(sides, (result.reference, result[-1]), strict=True):
            at = min(step, answer.steps)
            assert side["words"] == answer.run.words[at]
            assert tuple(side["cell"]) == answer.run.cells[at]
            assert side["lit"] == [to_rm(pref).run(answer.trace)[at] for pref in prefs]
            assert ("instead of" in side["doing"]) == (step in answer.run.deviating)
    assert [side["badges"] for side in seen["steps"][-1]] == [["failed"] * 2, ["met"] * 2]
    first = result[1].run.deviating[0]
    assert seen["clicked"] == [
        "Answer 1",
        str(result[1].diff()).split("\n")[0],
        f"#answer=1&step={first}",
    ]
    assert sorted(set(seen["visited"])) == result[2].run.deviating
    assert seen["played"] == [str(result[2].steps), "Play"]
    assert (seen["alone"], seen["fetched"]) == (1, 0)


@in_browser
def test_a_link_to_a_step_shows_its_frames(tmp_path):
    pytest.importorskip("pygame", reason="FrozenLake draws with pygame")
    page = lake()[1].to_html()
    script = """
    const images = all(".stage img");
    await new Promise((done) => addEventListener("load", done));
    return images.map((image) => [image.src, image.naturalWidth, image.hidden]);
    """
    data = data_of(page)
    wanted = [[data["frames"][run["frames"][4]], 256, False] for run in data["runs"]]
    assert drive(page, script, tmp_path, "#answer=1&step=4") == wanted


@in_browser
def test_users_text_stays_text_with_every_kind_of_objective(tmp_path):
    env = Cliffwalking(render_mode="ansi")
    env.describe = lambda obs: NASTY
    prefs = parse("F(treasure)").named(NASTY), "soft(G(safe))", RETURN, "F(goal, within=60)"
    page = cliff(*prefs, env=env, require="G(!cliff)").to_html()
    script = """
    slide(99);
    const text = (selector) => one(selector).textContent;
    return [see(), text(".stage pre"), text("th + th"), all("img[src=x]").length];
    """
    (reference, answer), frame, header, injected = drive(page, SEE + script, tmp_path)
    assert (answer["words"], header, injected) == (NASTY, NASTY, 0)
    assert frame.endswith(f"S.CCCCCCCC.@\n{NASTY}\n")
    assert reference["badges"][:2] == ["failed", "9 violations"]
    assert re.fullmatch(r"state \d+, met", reference["badges"][2])  # too large to draw


@in_browser
@pytest.mark.parametrize("prefs", [(), ("G(safe)",)])
def test_an_empty_result(tmp_path, prefs):
    page = cliff(*prefs, require="F(cliff)").to_html()
    assert [side["title"] for side in drive(page, SEE + "return see();", tmp_path)] == ["Reference"]


@in_browser
def test_hundreds_of_answers(tmp_path):
    case = load_case("grid20-10")
    result = cliff(*case["prefs"], env=Cliffwalking(case["map"]), horizon=case["horizon"])
    page = result.to_html()
    assert len(result) == 289 and len(page) < 4_000_000
    script = """
    const met = see()[1].title;
    [0, 9].forEach((i) => all("#filters input")[i].click());
    return [met, all(".answers tbody tr").filter((row) => !row.hidden).length];
    """
    title, shown = drive(page, SEE + script, tmp_path)
    assert sum(result[int(title.split()[1])].satisfied) == max(sum(a.satisfied) for a in result)
    assert shown == len(result.satisfying(0, 9))
    assert "12 of 289 answers" in result.draw().svg


@pytest.mark.parametrize("mode", [None, "rgb_array"])
def test_frames_are_the_environments_own(mode, monkeypatch):
    pytest.importorskip("pygame", reason="FrozenLake draws with pygame")
    env, result = lake(render_mode=mode)
    before = dict(os.environ)
    data = data_of(result.to_html())
    assert dict(os.environ) == before and env.render_mode == mode
    assert (env.unwrapped.window_surface is None) == (mode is None)
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    real = gym.make("FrozenLake-v1", is_slippery=False, render_mode="rgb_array")
    real.reset(seed=0)
    for action, frame in zip(result[1].actions, data["runs"][1]["frames"][1:], strict=True):
        real.step(action)
        assert np.array_equal(pixels(data["frames"][frame]), real.render())


def test_text_frames_keep_their_highlight():
    data = data_of(lake(render_mode="ansi")[1].to_html())
    assert data["frames"][0] == ["\n", "S", "FFF\nFHFH\nFFFH\nHFFG\n"]


@pytest.mark.parametrize("colours", [2, 256, 257, 5000])
def test_png(colours):
    numbers = (np.arange(70 * 90) % colours * 3001).reshape(70, 90, 1)
    frame = (numbers >> np.array([0, 8, 16]) & 255).astype(np.uint8)
    assert np.array_equal(pixels(png(frame)), frame)


def test_frames_stop_at_the_budget(monkeypatch):
    monkeypatch.setattr(frames, "MAX_RENDERS", 34)
    data = data_of(cliff("F(treasure)", "G(safe)", env=Cliffwalking(render_mode="ansi")).to_html())
    assert [run["frames"] is not None for run in data["runs"]] == [True, False, False, True]
    assert "no frames" in data["note"]


def test_a_render_that_fails_leaves_the_map():
    env = Cliffwalking(render_mode="ansi")
    env.render = lambda: 1 / 0
    data = data_of(cliff("G(safe)", env=env).to_html())
    assert data["ground"] and not data["frames"] and "division by zero" in data["note"]


def test_a_loaded_result_gives_the_same_page(tmp_path):
    for result in cliff("F(treasure)", "G(safe)"), ask(load_case("left-table-first")):
        result.save(tmp_path / "result.json")
        page = load_result(tmp_path / "result.json").to_html(tmp_path / "page.html")
        assert page == result.to_html() == (tmp_path / "page.html").read_text(encoding="utf-8")


def test_the_page_does_not_flood_a_prompt():
    env = Cliffwalking()
    page = query(env, env.reference, "F(treasure)").to_html()
    assert str(page).startswith("<!doctype html>")
    assert repr(page) == f"<an HTML page of {len(page):,} characters>"
