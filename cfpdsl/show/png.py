"""Writing PNG files."""

from __future__ import annotations

import struct
import zlib
from typing import Any

_SIDE = 600  # a larger frame is thinned by a whole factor


def png(frame: Any) -> bytes:
    """An RGB, RGBA or grey array as a PNG file, with a palette if it has few colours."""
    import numpy as np

    pixels = np.asarray(frame)
    if pixels.ndim not in (2, 3) or not pixels.size:
        raise ValueError(f"`render` returned {type(frame).__name__}, not an image or text.")
    thin = max(1, max(pixels.shape[:2]) // _SIDE)
    pixels = np.atleast_3d(pixels[::thin, ::thin])[..., :3]
    if pixels.dtype.kind == "f" and pixels.max() <= 1:
        pixels = pixels * 255
    height, width = pixels.shape[:2]
    rgb: Any = np.broadcast_to(pixels, (height, width, 3)).astype(np.uint8).reshape(-1, 3)
    packed = rgb[:, 0] | rgb[:, 1].astype(np.uint32) << 8 | rgb[:, 2].astype(np.uint32) << 16
    starts = np.flatnonzero(np.append(True, packed[1:] != packed[:-1]))
    colours, first, which = np.unique(packed[starts], return_index=True, return_inverse=True)
    chunks = [(b"IHDR", struct.pack(">2I5B", width, height, 8, 2 + (len(colours) <= 256), 0, 0, 0))]
    if len(colours) <= 256:
        chunks.append((b"PLTE", rgb[starts[first]].tobytes()))
        rgb = np.repeat(which.astype(np.uint8), np.diff(starts, append=len(packed)))
    rows = np.pad(rgb.reshape(height, -1), ((0, 0), (1, 0)))  # each begins with 0: no filter
    chunks += [(b"IDAT", zlib.compress(rows.tobytes())), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(name, data) for name, data in chunks)


def chunk(name: bytes, data: bytes) -> bytes:
    return len(data).to_bytes(4) + name + data + zlib.crc32(name + data).to_bytes(4)


def commented(image: bytes, comment: bytes) -> bytes:
    """A PNG file with a comment before its closing chunk."""
    return image[:-12] + chunk(b"tEXt", b"Comment\0" + comment) + image[-12:]
