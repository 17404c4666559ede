"""The function that results pickled by release 0.1 name."""

from typing import Any


def from_data(data: Any, what: str) -> Any:
    from cfpdsl import store

    return store.from_data(data, what)
