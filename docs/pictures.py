"""Draws the pictures of docs/explanations.md and the README: `python docs/pictures.py`.

The screenshot needs pygame, and `chromium` on PATH.
"""

import runpy
import subprocess
import tempfile
from pathlib import Path

from cfpdsl import query
from cfpdsl.envs import Cliffwalking

ROOT = Path(__file__).resolve().parent.parent


def drawings():
    env = Cliffwalking("staying-safe")
    result = query(env, env.reference, "F(treasure)", "G(safe)")
    graded = query(env, env.reference, "soft(G(safe))", "F(treasure)")
    return {
        "paths.svg": result.draw(),
        "paths-apart.svg": result.draw(apart=True),
        "tradeoff.svg": graded.plot(),
    }


def screenshot(path):
    """The player alone, on the Taxi example."""
    browser = runpy.run_path(ROOT / "tests" / "browser.py")
    page = runpy.run_path(ROOT / "examples" / "taxi.py")["result"].to_html()
    only = "h1, section:not(#player) { display: none; } main { padding: 12px; }</style>"
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "page.html")).write_text(page.replace("</style>", only, 1), "utf-8")
        options = [f"--user-data-dir={folder}", "--window-size=1240,866", "--hide-scrollbars"]
        address = f"{file.as_uri()}#answer=3&step=6"
        command = ["chromium", *browser["FLAGS"], *options, f"--screenshot={path}", address]
        subprocess.run(command, check=True, capture_output=True)


if __name__ == "__main__":
    for name, drawing in drawings().items():
        drawing.save(ROOT / "docs" / "img" / name)
    screenshot(ROOT / "docs" / "img" / "page.png")
