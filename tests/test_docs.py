"""The examples in the docs run, and print what the docs say.

The blocks of a page run in order, in one namespace, beside a copy of `specs/` and `examples/`:
- `python` blocks are executed, and `pycon` blocks are doctests;
- a block whose fence says `title="name"` is written to that file;
- in `console` blocks each `$ cfpdsl ...` is run, and `...` in its output matches anything.
"""

import doctest
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OTHER_PAGES = [ROOT / "CHANGELOG.md", ROOT / "tests" / "cases" / "README.md"]
BLOCK = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```$', re.M | re.S)
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def run_console(body):
    for command, want in re.findall(r"^\$ (cfpdsl .*)\n((?:(?!\$ ).*\n)*)", body, re.M):
        line = f'"{sys.executable}" -m {command}'
        done = subprocess.run(line, shell=True, capture_output=True, encoding="utf-8")
        got = done.stdout + done.stderr
        assert "Traceback" not in got
        if want.strip():
            assert doctest.OutputChecker().check_output(want, got, FLAGS), f"{command}\n{got}"
        else:
            assert done.returncode == 0, f"{command}\n{got}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    for folder in ("specs", "examples"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for language, title, body in BLOCK.findall(page.read_text(encoding="utf-8")):
        if title:
            Path(title).write_text(body, encoding="utf-8")
        elif language == "python":
            exec(compile(body, page.name, "exec"), names)
        elif language == "pycon":
            test = doctest.DocTestParser().get_doctest(body, names, page.name, str(page), 0)
            assert not doctest.DocTestRunner(optionflags=FLAGS).run(test, clear_globs=False).failed
            names = test.globs
        elif language == "console":
            run_console(body)


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """The headings, as GitHub spells them in a link."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*PAGES, *OTHER_PAGES], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    targets = [(page.parent / file if file else page, anchor) for file, anchor in links]
    assert [file for file, _ in targets if not file.exists()] == []
    assert [(f.name, anchor) for f, anchor in targets if anchor and anchor not in anchors(f)] == []
