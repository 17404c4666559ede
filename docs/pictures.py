"""Draws the pictures of docs/explanations.md and the README: `python docs/pictures.py`.

The screenshot needs pygame, playwright, and `chromium` on PATH.
"""

import runpy
from pathlib import Path

from cfpdsl import query
from cfpdsl.envs import Cliffwalking

ROOT = Path(__file__).resolve().parent.parent
IMG = ROOT / "docs" / "img"


def drawings():
    """Those that are quick to make, and the same on every machine."""
    env = Cliffwalking("staying-safe")
    result = query(env, env.reference, "F(treasure)", "G(safe)")
    graded = query(env, env.reference, "soft(G(safe))", "F(treasure)")
    return {"paths.svg": result.draw(), "tradeoff.svg": graded.plot()}


def repair(path):
    example = runpy.run_path(ROOT / "examples" / "mountain_car.py")
    example["result"].draw(path, answers=example["patch"])


def screenshot(path):
    """The player alone, on the Taxi example."""
    html = runpy.run_path(ROOT / "examples" / "taxi.py")["result"].to_html()
    with runpy.run_path(ROOT / "tests" / "browser.py")["chromium"]() as browser:
        page = browser.new_page(viewport={"width": 1200, "height": 900})
        page.set_content(html)
        page.fill("#slider", "6")
        page.locator("#slider").blur()
        page.locator("#player").screenshot(path=path)


if __name__ == "__main__":
    for name, drawing in drawings().items():
        drawing.save(IMG / name)
    screenshot(IMG / "page.png")
    repair(IMG / "repair.svg")
