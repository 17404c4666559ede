"""Draws the pictures of docs/explanations.md and the README: `python docs/pictures.py`."""

from pathlib import Path

from cfpdsl import query
from cfpdsl.envs import Cliffwalking


def drawings():
    env = Cliffwalking("staying-safe")
    result = query(env, env.reference, "F(treasure)", "G(safe)")
    graded = query(env, env.reference, "soft(G(safe))", "F(treasure)")
    return {
        "paths.svg": result.draw(),
        "paths-apart.svg": result.draw(apart=True),
        "tradeoff.svg": graded.plot(),
    }


if __name__ == "__main__":
    for name, drawing in drawings().items():
        drawing.save(Path(__file__).parent / "img" / name)
