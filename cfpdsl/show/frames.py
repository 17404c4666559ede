"""The environment's own pictures of runs, from a replay."""

from __future__ import annotations

import base64
import os
import re
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from cfpdsl.core.values import same
from cfpdsl.errors import counted, shorten
from cfpdsl.show.png import png

if TYPE_CHECKING:
    from cfpdsl.core.episode import Episode
    from cfpdsl.core.problem import Problem
    from cfpdsl.sim.simulator import Simulator

MAX_BYTES, MAX_RENDERS = 6_000_000, 2_000
MAX_RENDERS_BESIDE_A_MAP = 400
_MODES = ("rgb_array", "ansi")
# These draw off screen, and nothing but `render` depends on their mode.
_HARMLESS = (
    "gymnasium.envs.toy_text.",
    "gymnasium.envs.classic_control.",
    "gymnasium.envs.box2d.lunar_lander",
    "minigrid.",
)
_COLOUR = re.compile(r"\x1b\[([\d;]*)m")


class Frames:
    """`images` holds each frame once: a data URL, or text in pieces that are marked or not."""

    def __init__(self, problem: Problem, runs: Sequence[Episode]) -> None:
        """The runs are filmed in order, until the budget is spent."""
        self.images: list[str | list[str]] = []
        self.of_run: dict[Episode, list[int]] = {}
        """For each run that has frames, its frame in each state."""
        self.note = ""
        self._numbers: dict[Any, int] = {}
        self._scenes: dict[Hashable, int] = {}
        self._bytes = 0
        simulator, most = (
            problem.simulator,
            MAX_RENDERS_BESIDE_A_MAP if problem.grid else MAX_RENDERS,
        )
        if simulator is None or (render := _renderer(simulator.env)) is None:
            return
        with simulator, ExitStack() as stack:
            if getattr(simulator.env, "render_mode", None) is None:
                stack.enter_context(_off_screen())
            try:
                for run in runs:
                    scenes = _scenes(simulator, run)
                    if len({*self._scenes, *scenes}) <= most and self._bytes <= MAX_BYTES:
                        self._film(simulator, run, scenes, render)
            except Exception as error:  # the page is still worth having
                self.note = f"The environment gave no frames: {shorten(str(error), 200)}"
        if not self.note and (bare := len(runs) - len(self.of_run)):
            runs_have = f"{counted(bare, 'run')} {'has' if bare == 1 else 'have'}"
            self.note = f"To keep the page small, {runs_have} no frames."
        del self.images[1 + max(map(max, self.of_run.values()), default=-1) :]

    def _film(
        self, simulator: Simulator, run: Episode, scenes: list[Hashable], render: Callable[[], Any]
    ) -> None:
        for action, obs, scene in zip((None, *run.actions), run.observations, scenes):
            step = (
                simulator.reset(run.seed, run.noise) if action is None else simulator.step(action)
            )
            if not same(obs, step.obs):
                raise ValueError("the same actions no longer give the same run.")
            if scene not in self._scenes:
                self._scenes[scene] = self._keep(render())
            if self._bytes > MAX_BYTES:
                return
        self.of_run[run] = [self._scenes[scene] for scene in scenes]

    def _keep(self, frame: Any) -> int:
        if isinstance(frame, list):  # the modes that end in _list
            frame = frame[-1]
        shown = frame if isinstance(frame, str) else png(frame)
        if shown not in self._numbers:
            self._numbers[shown] = len(self.images)
            url = isinstance(shown, bytes) and base64.b64encode(shown).decode()
            self.images.append(f"data:image/png;base64,{url}" if url else _marked(frame))
            self._bytes += len(url or shown)
        return self._numbers[shown]


def _scenes(simulator: Simulator, run: Episode) -> list[Hashable]:
    """What decides each frame: in a stock tabular environment, the state and the last action."""
    if simulator.stock and simulator.own_key and type(run.observations[0]) is int:
        return list(zip(run.observations, (None, *run.actions)))
    return [(run, step) for step in range(len(run) + 1)]


def _renderer(env: Any) -> Callable[[], Any] | None:
    """The environment's `render`; or if it was made with no mode, a twin's, where that is safe."""
    if (mode := getattr(env, "render_mode", None)) is not None:
        return env.render if mode.removesuffix("_list") in _MODES else None
    inner = getattr(env, "unwrapped", env)
    modes = getattr(inner, "metadata", {}).get("render_modes", ())
    if not type(inner).__module__.startswith(_HARMLESS) or "rgb_array" not in modes:
        return None
    own: dict[str, Any] = {"render_mode": "rgb_array"}  # and what drawing adds, such as its canvas

    def render() -> Any:
        twin, state = object.__new__(type(inner)), vars(inner)
        vars(twin).update(state | own)
        frame = twin.render()
        own.update({k: v for k, v in vars(twin).items() if k not in state or state[k] is not v})
        return frame

    return render


@contextmanager
def _off_screen() -> Iterator[None]:
    """Keep pygame from the real display and speakers, and leave it free to open them later."""

    def started() -> set[str]:
        parts = {name: sys.modules.get(f"pygame.{name}") for name in ("display", "mixer")}
        return {name for name, part in parts.items() if part and part.get_init()}

    before = started()
    drivers = [name for name in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER") if name not in os.environ]
    os.environ.update(dict.fromkeys(drivers, "dummy"))
    try:
        yield
    finally:
        for name in started() - before:
            sys.modules[f"pygame.{name}"].quit()
        for name in drivers:
            del os.environ[name]


def _marked(frame: str) -> list[str]:
    """Plain text and text with a terminal's background colour, in turn."""
    pieces = [""]
    parts = _COLOUR.split(frame)
    for codes, words in zip(["", *parts[1::2]], parts[::2]):
        lit = any(re.fullmatch(r"4[0-7]|10[0-7]|7", code) for code in codes.split(";"))
        if lit == bool(len(pieces) % 2):
            pieces.append("")
        pieces[-1] += words
    return pieces
