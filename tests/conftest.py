import signal
from importlib import import_module
from pathlib import Path

import pytest


def pytest_configure():
    """A shell's background job ignores Ctrl-C, and some tests press it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def script(monkeypatch):
    """Imports a module of `benchmarks/` by its name."""
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "benchmarks")
    return import_module
