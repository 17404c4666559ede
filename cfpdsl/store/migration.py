"""From format 1, which had a layout for each kind of environment, to format 2.

Format 1 numbered actions, had no numbers among its labels, and held some facts only as English.
"""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np

from cfpdsl.core.task import FAR
from cfpdsl.model.table import TERMINATED
from cfpdsl.store.document import Data, need
from cfpdsl.store.values import decode, decode_column, encode, encode_column, unpack

_RENAMED = {"letter": "valuation", "state_letter": "state_valuation", "chance": "probability"}
_FIGURES = "probability", "probabilities", "finishes", "deviations", "steps", "total_reward"


def migrated(what: str, old: Data) -> Data:
    need(old["kind"] in ("deterministic", "chance"), "a known `kind`")
    return (_result if what == "result" else _model)(old, old["kind"] == "chance")


def _some(old: Data, *names: str) -> Data:
    return {name: old.get(name) for name in names}


def _valuations(letters: list[Any]) -> list[Any]:
    return [[labels, []] for labels in letters]


def _tabular(old: Data) -> Data:
    """A table or an MDP."""
    new = {_RENAMED.get(name, name): part for name, part in old.items() if name != "letters"}
    if "unsteady" in old:
        new["unsteady"] = [list(map(decode, entry)) for entry in old["unsteady"]]
    return new | {"valuations": _valuations(old["letters"])}


def _stop(text: str | None) -> Any:
    return text and ["recorded", None, text]


def _evidence(old: Data, stopped: str | None) -> Data:
    rejected = old["rejected"] and old["rejected"].partition(" is not used: ")[2].rstrip(".")
    proof = {"exact_up_to": -1 if stopped else None, "stop": _stop(stopped), "rejected": rejected}
    return proof | _some(old, "source", "steps")


def _result(old: Data, stochastic: bool) -> Data:
    saved, values = [old["reference"], *old["answers"]], list(map(decode, old["actions"]["values"]))
    if stochastic:
        runs = [each["run"] for each in saved]
        candidates = [_mixed(each, n, old["model"], values) for n, each in enumerate(saved)]
        doubt = old["evidence"]["doubt"]
        guarantee = _evidence(old["evidence"], old.get("stopped", doubt))
        model = {"type": "mdp", "mdp": _tabular(old["model"]), "exact": not doubt}
        model["beyond"] = old.get("beyond", [])
    else:
        runs = [old["reference"], *(answer["run"] for answer in old["answers"])]
        candidates = [
            {
                "policy": {"type": "table", "episode": n},
                "evaluation": {"figures": None, "examples": [[n, None, None]]},
            }
            for n in range(len(runs))
        ]
        proven = old.get("exact_up_to", None if all(a["proven"] for a in old["answers"]) else -1)
        guarantee = {"exact_up_to": proven, "stop": _stop(old.get("stopped"))}
        model = {"type": "table", "table": _tabular(old["table"]), "start": runs[0]["states"][0]}
        model["known"] = FAR if old["known"] is None else old["known"]
    task = {
        "prefs": old["preferences"],
        "required": old["require"],
        "ending": _ending(old, runs[0]),
    }
    names = [pref["name"] for pref in old["preferences"]]
    return {
        "problem": {
            "task": task | _some(old, "goal", "horizon", "max_deviations", "min_probability"),
            **_some(old, "actions", "environment", "seed", "grid"),
            "question": "start",
            "stochastic": stochastic,
            "assumed_horizon": old.get("assumed_horizon", False),
            "timed_rewards": old["environment"].startswith(("MiniGrid", "BabyAI")),
        },
        "guarantee": guarantee,
        "reference": candidates[0],
        "answers": candidates[1:],
        "episodes": [_episode(run, values, old["seed"]) for run in runs],
        "causes": [_cause(conflict, names) for conflict in old.get("conflicts") or ()],
        "unseen": old.get("unseen", []),
        "training": old.get("training") and _numbers(old["training"]),
        "model": model,
    }


def _numbers(data: Any) -> Any:
    """With a plain number for each that is not finite."""
    if isinstance(data, list):
        return list(map(_numbers, data))
    if not isinstance(data, dict) or isinstance(data.get("float"), str):
        return decode(data)
    return {key: _numbers(part) for key, part in data.items()}


def _ending(old: Data, reference: Data) -> Data:
    """Its "reference" rule was: end in the same state, or with a reward as high that is not 0."""
    rule, places, bonus = old["ending"], [], math.inf
    if rule["kind"] == "reference":
        bonus, table = decode(rule["reward"]), old.get("table") or old["model"]
        places = decode_column(reference["observations"], len(reference["words"]))[-1:]
        places = places if rule["state"] >= 0 else []
        leads, paid = unpack(table["next"]), unpack(table["reward"])
        ends = (unpack(table["end"]) == TERMINATED) & (leads >= 0)
        if bonus == 0 or (bonus < 0 and (paid[ends] == 0).any()):
            states = decode_column(table["observations"], len(unpack(table["policy"])))
            places += [states[s] for s in np.unique(leads[ends & (bonus <= paid) & (paid < 0)])]
            bonus = math.ulp(0)
    kept = _some(rule, "kind", "goal", "least", "may_terminate", "text")
    return kept | {"observations": list(map(encode, places)), "bonus": bonus, "floor": bonus}


def _episode(run: Data, values: list[Any], seed: int) -> Data:
    moves, advised = run["moves"], run["advised"]
    need(min(moves + advised) >= 0, "positions of actions")
    return {
        "actions": encode_column([values[move] for move in moves]),
        "proposed": encode_column([values[move] for move in advised]),
        "valuations": _valuations(run["labels"]),
        "deviating": [n for n, (ours, theirs) in enumerate(zip(moves, advised)) if ours != theirs],
        "seed": seed,
    } | _some(run, "rewards", "observations", "words", "cells", "end")


def _cause(conflict: Data, names: list[str]) -> Any:
    kind, text, amount = conflict["cause"], conflict["text"], conflict["horizon"]
    if kind == "deviations":
        amount = int(re.findall(r"with (\d+) deviation", text)[-1])
    hedged = re.search(r"at most \d+\.$| within \d+ steps?( only by not| and satisfies|\.$)", text)
    return sum({1 << names.index(name) for name in conflict["names"]}), [kind, amount, not hedged]


def _mixed(old: Data, episode: int, mdp: Data, values: list[Any]) -> Data:
    def figures(given: Data) -> Data:
        return _some(given, *_FIGURES) | {"scores": given["probabilities"]}

    plans = [(p["share"], (p["price"], p["probability"], p["deviations"])) for p in old["plans"]]
    flow = unpack(old["flow"]).reshape(-1, len(values))
    (states, moves), proposed = np.nonzero(flow), unpack(mdp["policy"])
    observations = decode_column(mdp["observations"], len(proposed))
    occupancy = {
        "state": [mdp["words"][state] for state in states],
        "observation": encode_column([observations[state] for state in states]),
        "proposed": encode_column([values[proposed[state]] for state in states]),
        "action": encode_column([values[move] for move in moves]),
        "visits": flow[states, moves].tolist(),
    }
    return {
        "policy": {"type": "mixed", "solved": old["solved"], "mixture": plans},
        "evaluation": {
            "figures": figures(old),
            "examples": [[episode, None, None]],
            "episodes": old["episodes"],
            "bounds": old["bounds"] and list(map(figures, old["bounds"])),
            "occupancy": occupancy,
        },
        "target": sum(aim << i for i, aim in enumerate(old["target"])),
        "promised": old["bounds"] and sum(share * vertex[1] for share, vertex in plans),
    } | _some(old, "reference_probability", "best_probability")


def _model(old: Data, stochastic: bool) -> Data:
    model: Data
    if stochastic:
        model = {"type": "stochastic", "mdp": _tabular(old["model"])}
        model["guarantee"] = _evidence(old["evidence"], old["evidence"]["doubt"])
        model |= _some(old, "covered", "passed")
    else:
        covered = [[FAR if n is None else n for n in pair] for pair in old["covered"]]
        model = {"type": "deterministic", "covered": covered, "stop": _stop(old["stopped"])}
    kept = _some(
        old, "environment", "stock", "seed", "horizon", "limit", "budget", "actions", "keys"
    )
    new = {"doubts": [], "variables": [], "table": _tabular(old["table"]), "migrated": True}
    return kept | new | {"model": model}
