"""The HTML page: its data, its frames, and how it behaves in a browser."""

import base64
import io
import json
import os
import re

import gymnasium as gym
import numpy as np
import pytest
from browser import CHROMIUM, chromium
from cars import first_rule, patches, searched
from lakes import greedy
from tables import ask, load_case

from cfpdsl import RETURN, load_result, parse, query, to_rm
from cfpdsl.envs import Cliffwalking
from cfpdsl.show.png import png
from cfpdsl.show.words import percent

NASTY = "</script></template><img src=x onerror=alert(1)><!-- {0} é"
PREFS = "F(treasure)", "G(safe)"
SEE = """() => all(".side").filter((side) => !side.hidden).map((side) => ({
  title: one("h3", side).textContent,
  outcome: one(".outcome", side).textContent,
  words: one(".words", side).textContent,
  doing: one(".doing", side).textContent,
  lit: all(".state.lit", side).map((state) => Number(state.dataset.state)),
  badges: all(".badge", side).map((badge) => badge.textContent),
  events: all(".events", side).map((line) => line.textContent),
  cell: ["cy", "cx"].map((axis) => Math.floor(one(".walker", side)?.getAttribute(axis) / 40)),
}))"""
# What sticks out of the window or of its own box, and text that is squeezed into a column.
MISFITS = """() => all("main *").filter((part) => {
  const box = part.getBoundingClientRect();
  if (!box.width || part.parentElement.closest("svg, pre")) return false;
  const letters = part.children.length ? 0 : part.textContent.length;
  return box.right > innerWidth || box.left < 0 || (letters > 5 && box.width < 30)
    || (part.matches(".scroll") && part.scrollWidth > part.clientWidth);
}).map((part) => part.outerHTML.slice(0, 80))"""


@pytest.fixture(scope="module")
def browser():
    pytest.importorskip("playwright")
    if CHROMIUM is None:
        pytest.skip("chromium is not on PATH")
    with chromium() as launched:
        yield launched


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page, which must raise no error and load nothing."""
    problems, contexts = [], []

    def show(html, fragment="", width=1200, **options):
        (file := tmp_path / "page.html").write_text(html, encoding="utf-8")
        contexts.append(browser.new_context(viewport={"width": width, "height": 700}, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda r: r.url.startswith(file.as_uri()) or problems.append(r.url))
        page.goto(file.as_uri() + fragment)
        return page

    yield show
    for context in contexts:
        context.close()
    assert problems == []


@pytest.fixture(scope="module")
def result():
    return cliff(*PREFS)


@pytest.fixture(scope="module")
def slippery():
    env = gym.make("FrozenLake-v1")
    result = query(env, greedy(env), "F(row = 0 & col = 3)", horizon=30, min_probability=0.1)
    return result, result.to_html()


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


def link(page):
    return page.evaluate("location.hash")


def step(page):
    return int(page.input_value("#slider"))


def in_view(page, selector):
    return 0 <= page.locator(selector).bounding_box()["y"] < 300


def test_it_opens_with_plain_sentences(show):
    page = show(cliff(parse("G(safe)").named("calm"), "F(treasure)").to_html())
    assert page.inner_text("h1") == "With 5 deviations, the agent can satisfy calm and F(treasure)."
    opening = page.inner_text("#opening")
    for words in (
        "calm: G(safe)\nAt every step, safe holds.",
        "It breaks calm at step 1. It never meets F(treasure).",
        "Answer 3 takes 5 deviations, and 21 steps against the reference's 13.",
        "The reference is the agent as it is today. A deviation is",
    ):
        assert words in opening


def test_the_headline_has_the_cheapest_answer_that_meets_the_most():
    env = gym.wrappers.TransformReward(Cliffwalking(max_steps=17), lambda paid: 1)
    result = query(env, env.unwrapped.reference, "G(safe)", RETURN, goal="goal")
    assert len(result.satisfying(0)) > 1
    assert "<h1>With 2 deviations, the agent can satisfy G(safe).</h1>" in result.to_html()
    counts = cliff("soft(G(safe & !goal))").to_html()
    assert "<h1>With 2 deviations, the agent can do better on soft(G(safe &amp; !goal))." in counts


def test_the_player_follows_both_runs(show, result):
    page = show(result.to_html())
    assert "instead of right" in page.evaluate(SEE)[1]["doing"]
    page.focus("#slider")
    page.keyboard.press("Home")
    for now in range(result[-1].steps + 1):
        sides = page.evaluate(SEE)
        for side, answer in zip(sides, (result.reference, result[-1]), strict=True):
            at = min(now, answer.steps)
            assert side["words"] == answer.run.words[at]
            assert tuple(side["cell"]) == answer.run.cells[at]
            assert side["lit"] == [to_rm(pref).run(answer.trace)[at] for pref in PREFS]
            assert ("instead of" in side["doing"]) == (now in answer.run.deviating)
        page.keyboard.press("ArrowRight")
    assert [side["badges"] for side in sides] == [["failed"] * 2, ["met"] * 2]
    visited = [page.click("#next") or step(page) for _ in result[-1].run.deviating]
    assert tuple(visited) == result[-1].run.deviating


def test_any_two_answers_are_compared_in_their_own_colours(show, result):
    page = show(result.to_html())
    colours = page.evaluate("all('circle[data-key]').map((point) => point.getAttribute('fill'))")
    swatches = "all('.answers tbody tr, .side').map((x) => x.style.getPropertyValue('--colour'))"
    for ours, theirs in (2, 1), (1, 3), (0, 2):
        page.select_option("#answer", index=ours)
        page.select_option("#against", index=theirs)
        assert page.evaluate(swatches) == [*colours, colours[theirs], colours[ours]]
        diff = str(result[ours].diff(result[theirs]))
        assert page.inner_text("#diff .headline").split() == diff.split("\n\n")[0].split()
    assert [side["title"] for side in page.evaluate(SEE)] == ["Answer 2", "Reference"]


def test_each_violation_is_stated_marked_and_clickable(show):
    result, env = cliff("soft(G(safe))", "F(treasure)"), Cliffwalking()
    page = show(result.to_html())
    unsafe = [t for t, obs in enumerate(result[0].observations) if "safe" not in env.labels(obs)]
    reference, answer = page.evaluate(SEE)
    assert reference["events"] == [
        f"9 violations, at step {', '.join(map(str, unsafe))}",
        "not met by the end, step 13",
    ]
    assert answer["events"][1] == f"met at step {result[-1].observations.index(6)}"
    for buttons in (".side:first-child .events button", ".marks:first-child .bad"):
        assert [one.click() or step(page) for one in page.locator(buttons).all()] == [*unsafe, 13]


def test_choices_come_into_view_and_into_the_history(show, result):
    page = show(result.to_html())
    assert not in_view(page, "#slider")
    page.focus(".answers tr[data-key='1'] button")
    page.keyboard.press("Enter")
    assert in_view(page, "#slider") and link(page) == "#answer=1&step=0"
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.id") == "answer"
    page.click("#diff tr[data-key='3'] button")
    assert in_view(page, "#slider") and link(page) == "#answer=1&step=3"
    page.click("circle[data-key='2']")
    for move, key, at in (page.go_back, 1, 3), (page.go_back, 3, 0), (page.go_forward, 1, 3):
        move()
        page.locator(f".side h3:text-is('Answer {key}')").wait_for()
        assert step(page) == at


def test_a_link_opens_at_its_moment_follows_play_and_is_copied(show, result):
    page = show(
        result.to_html(),
        "#answer=2&against=1&step=18",
        permissions=["clipboard-read", "clipboard-write"],
    )
    assert [side["title"] for side in page.evaluate(SEE)] == ["Answer 1", "Answer 2"]
    assert step(page) == 18 and in_view(page, "#slider") and page.is_hidden("#invalid")
    page.clock.install()
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)
    page.click("#play")
    page.clock.run_for(790)
    assert (step(page), link(page)) == (19, "#answer=2&against=1&step=19")
    page.clock.run_for(5000)
    assert (page.inner_text("#play"), link(page)) == ("Play", "#answer=2&against=1&step=21")
    page.click("#copy")
    page.locator("#copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()") == page.evaluate("location.href")


def test_a_wrong_link_says_so(show, result):
    page = show(result.to_html(), "#answer=9")
    assert "asks for answer 9, which this page doesn't have" in page.inner_text("#invalid")
    for fragment, words in [
        ("#answer=1&step=99", "step 99"),
        ("#answer=1&step=-1", "step -1"),
        ("#answer=1&against=<b>", "answer <b>"),
        ("#answr=1", "answr"),
    ]:
        page.evaluate("(fragment) => { location.hash = fragment; }", fragment)
        page.get_by_text(f"asks for {words},").wait_for()
    page.click("#next")
    assert page.is_hidden("#invalid")


def test_a_link_to_a_step_shows_its_frames(show):
    pytest.importorskip("pygame", reason="FrozenLake draws with pygame")
    html = lake()[1].to_html()
    seen = show(html, "#answer=1&step=4").evaluate(
        "all('.stage img').map((image) => [image.src, image.naturalWidth, image.hidden])"
    )
    data = data_of(html)
    assert seen == [[data["frames"][run["frames"][4]], 256, False] for run in data["runs"]]


def test_a_policy_plays_a_success_and_a_failure_beside_the_same_luck(show, slippery):
    result, html = slippery
    page, answer, env = show(html), result[-1], gym.make("FrozenLake-v1")
    rates = page.locator(".answers tbody td[data-header='success']").all_inner_texts()
    menu = page.locator("#answer option").all_inner_texts()
    assert all(f" in {rate}" in line for rate, line in zip(rates, menu, strict=True))
    assert not re.search(r"env\.|\w=|result\.|diff\.", page.inner_text("main"))
    assert len(answer.evaluation.examples) == 2
    for example in answer.evaluation.examples:
        kind, share = ("success", 0.1) if example.succeeds else ("failure", 0.9)
        page.select_option("#episode", kind)
        assert f"episode={kind}" in link(page)
        page.press("#slider", "End")
        twin, own = page.evaluate(SEE)
        assert own["title"].endswith(f"a {kind} ({percent(share)} of episodes)")
        assert twin["title"] == "Reference: with the same luck"
        assert (example.baseline.seed, example.baseline.noise) == (0, example.episode.noise)
        for side, run in (twin, example.baseline), (own, example.episode):
            place = env.unwrapped.desc[run.cells[-1]]
            assert tuple(side["cell"]) == run.cells[-1]
            assert ("(goal)" in side["outcome"], "(hole)" in side["outcome"]) == (
                place == b"G",
                place == b"H",
            )
        if 3 in example.episode.observations:
            assert own["events"] == [f"met at step {example.episode.observations.index(3)}"]


def test_a_control_task_has_plots_that_follow_the_step(show):
    result = searched()
    page = show(result.to_html())
    assert "v: the velocity" in page.inner_text("#opening")
    assert "A closer run may exist; it would need at least 1" in page.inner_text("#opening")
    assert page.locator("#plots .signal").count() == 4
    mark = page.locator("#plots .deviations").first
    for at in page.click("#next") or step(page), page.click("#next") or step(page):
        assert at in result[1].run.deviating
    cursor = re.match(r"M([\d.]+)", page.locator(".cursor").first.get_attribute("d"))[1]
    assert f"M{float(cursor):.1f} " in mark.get_attribute("d")
    page.locator("#plots svg").first.get_by_text("50", exact=True).click()
    assert step(page) == pytest.approx(50, abs=1)


def test_a_patch_has_its_rules_in_words_and_says_which_fires(show):
    result = patches()
    page, run = show(result.to_html()), result[1].run
    assert "Where x is above -0.1 and v is above 0.014, take the action left." in page.inner_text(
        "#rules"
    )
    assert page.locator("#rules .region").count() == 2 and page.locator(".interval").count() == 1
    rule = first_rule(run.observations[step(page)], run.proposed[step(page)])
    assert page.evaluate(SEE)[1]["doing"].endswith(f"(rule {rule + 1})")


def test_it_fits_a_phone_and_follows_dark_mode(show, slippery):
    long = parse("G(safe)").named("stay_well_away_from_the_edge_of_the_cliff_at_all_times")
    for html in cliff(long, "soft(G(safe))", RETURN).to_html(), slippery[1], patches().to_html():
        page = show(html, width=390, color_scheme="dark")
        page.click(".side:last-child summary")
        assert page.evaluate(MISFITS) == []
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert np.median(pixels(page.screenshot())) < 50
        assert np.median(pixels(page.locator("#answers svg").first.screenshot())) < 80


def test_users_text_stays_text_with_every_kind_of_objective(show):
    env = Cliffwalking(render_mode="ansi")
    env.describe, env.grid_legend = lambda obs: NASTY, {"C": NASTY}
    prefs = parse("F(treasure)").named(NASTY), "soft(G(safe))", RETURN, "F(goal, within=60)"
    page = show(cliff(*prefs, env=env, require="G(!cliff)").to_html())
    page.press("#slider", "End")
    reference, answer = page.evaluate(SEE)
    assert (answer["words"], page.text_content("th + th")) == (NASTY, NASTY)
    assert page.locator("img[src=x]").count() == 0
    assert page.text_content(".stage pre").endswith(f"S.CCCCCCCC.@\n{NASTY}\n")
    assert reference["badges"] == ["failed", "9 violations", "met", "met"]
    assert re.search(r"60\): state \d+", page.text_content(".machines"))  # too large to draw


@pytest.mark.parametrize("prefs", [(), ("G(safe)",)])
def test_an_empty_result(show, prefs):
    page = show(cliff(*prefs, require="F(cliff)").to_html())
    assert page.inner_text("h1") == "No answer exists."
    assert [side["title"] for side in page.evaluate(SEE)] == ["Reference"]


def test_hundreds_of_answers(show):
    case = load_case("grid20-10")
    result = cliff(*case["prefs"], env=Cliffwalking(case["map"]), horizon=case["horizon"])
    html = result.to_html()
    assert len(result) == 289 and len(html) < 5_000_000
    page = show(html)
    opening = result[int(page.input_value("#answer"))]
    assert sum(opening.satisfied) == max(sum(answer.satisfied) for answer in result)
    page.select_option("#against", "7")
    gained = ", ".join(opening.diff(result[7]).gained)
    assert f"gains {gained} and loses" in page.inner_text("#diff .headline")
    for number in (0, 9):
        page.locator("#filters input").nth(number).check()
    assert page.locator(".answers tbody tr:not([hidden])").count() == len(result.satisfying(0, 9))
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


def test_frames_stop_at_the_budget():
    env = Cliffwalking(["T" + "." * 1100 + "SG"], render_mode="ansi")
    data = data_of(cliff("F(treasure)", env=env).to_html())
    assert [run["frames"] is not None for run in data["runs"]] == [True, False]
    assert "1 run has no frames" in data["note"]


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
