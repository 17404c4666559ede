"""An explored random model in a file.

Loading keeps only an estimate, whose figures come from fresh episodes anyway. A declared model is
tested anew, so that `exact` never rests on a file.
"""

from __future__ import annotations

import warnings
from dataclasses import asdict

from cfpdsl.errors import CfpWarning, Error, printable
from cfpdsl.files import StrPath
from cfpdsl.model.estimator import Survey
from cfpdsl.model.stale import fingerprints
from cfpdsl.store import tables
from cfpdsl.store.chance import evidence_at, mdp_at, mdp_data
from cfpdsl.store.document import Node, header, write_document
from cfpdsl.store.models import prints_at, restore_keys
from cfpdsl.store.values import encode_column


def save_survey(survey: Survey, horizon: int | None, path: StrPath) -> None:
    world, sampler = survey.world, survey.sampler
    covered = survey.known[0] if survey.known else horizon or 1
    before = fingerprints(world)[0]
    with survey.doubting():
        sampler.draw(sampler.table.policy[sampler.restart()])
    after = fingerprints(world)[0]
    mdp, evidence = survey.learn(covered)
    data = {
        "environment": world.title,
        "seed": world.seed,
        "horizon": horizon,
        "covered": covered,
        "limit": sampler.limit,
        "passed": bool(survey.given is not None and survey.declared),
        "evidence": asdict(evidence),
        "actions": tables.actions_data(world.actions),
        "fingerprints": [[name, x if before.get(name) == x else None] for name, x in after.items()],
        "keys": encode_column(list(sampler.table.index)),
        "table": tables.table_data(sampler.table),
        "model": mdp_data(mdp),
    }
    write_document(path, header("model", "chance") | data)


def resume_survey(root: Node, survey: Survey, recheck: bool | None) -> int | None:
    """Give a fresh survey the saved estimate, if that still applies. Returns the saved horizon."""
    world, actions = survey.world, tables.actions_at(root["actions"])
    horizon, limit = (root[key].whole(1) if root[key] else None for key in ("horizon", "limit"))
    table, mdp = tables.table_at(root["table"], len(actions)), mdp_at(root["model"], len(actions))
    restore_keys(root["keys"], table)
    root["keys"].need(len(mdp) <= len(table), "a key for each state")
    known = root["covered"].whole(1), mdp, evidence_at(root["evidence"])
    then = prints_at(root["fingerprints"])
    if root["passed"].flag() and survey.given is None:
        raise Error(printable(f"{root.file} was explored with `model=`. Pass that again."))
    if known[2].source or (survey.given is not None and survey.declared):
        return horizon
    root["evidence"].need(known[2].doubt, "a doubt about an estimate")
    survey.declared = survey.sampler.watch = None
    now = fingerprints(world)[0] if recheck is None else then
    changed = [name for name in now | then if then.get(name, "") not in (None, now.get(name))]
    if world.actions.plain != actions.plain:
        changed = ["the actions"]
    if not (recheck or changed or survey.resume(table, known, limit)):
        changed = ["the start"]
    if changed:
        text = f"{root.file} is being sampled again, after a change in {', '.join(changed[:3])}."
        warnings.warn(printable(text), CfpWarning, stacklevel=4)
    return horizon
