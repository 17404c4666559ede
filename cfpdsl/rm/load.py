"""Machines from files."""

from __future__ import annotations

from pathlib import Path

from cfpdsl.files import StrPath, read_text
from cfpdsl.ops import MachineSpec
from cfpdsl.rm.dfa import DFA
from cfpdsl.rm.limits import MAX_DOT_BYTES, MAX_MACHINE_BYTES
from cfpdsl.rm.textformat import read_machine

_DOT_SUFFIXES = (".dot", ".gv")
MACHINE_SUFFIXES = (".txt", ".rm", *_DOT_SUFFIXES)


def load_machine(path: StrPath, missing: str = "end") -> MachineSpec | DFA:
    """A DFA from a `.dot` or `.gv` file, else a reward machine in the common text format.

    Where no guard matches, a reward machine ends with reward 0 and a DFA rejects; with
    `missing="stay"` they stay where they are. Either is a preference, named after the file.
    """
    file = Path(path)
    if file.suffix.lower() in _DOT_SUFFIXES:
        from cfpdsl.rm.dot import read_dot

        return read_dot(read_text(path, MAX_DOT_BYTES), str(path), file.stem, missing)
    return read_machine(read_text(path, MAX_MACHINE_BYTES), str(path), file.stem, missing)
