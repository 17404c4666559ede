"""Observations, actions, rewards and keys as strict JSON, with their types, dtypes and shapes."""

from __future__ import annotations

import base64
import json
import math
import re
import zlib
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any

import numpy as np

from cfpdsl.errors import Error, LimitError
from cfpdsl.store.objects import Foreign, put_together, take_apart

MAX_DEPTH = 50
MAX_ARRAY_BYTES = 4_000_000_000
_LISTED = 64  # a longer array or column is packed
_GROUPS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_MAPPINGS: dict[str, Any] = {"dict": dict, "ordered": OrderedDict}
_DTYPE = re.compile(r"[<>|](b1|[iuf]\d\d?|c\d\d?|[SU][1-9]\d{0,8}|[mM]8(\[\w+\])?)")


def encode(value: Any, depth: int = 0) -> Any:
    """JSON's own types stand for themselves. Any other is an object whose first key names it."""
    kind = type(value)
    if value is None or kind in (bool, str):
        return value
    if kind is int:
        return value if abs(value) < 2**53 else {"int": hex(value)}
    if kind is float:
        return value if math.isfinite(value) else {"float": str(value)}
    _check_depth(depth)
    if isinstance(value, np.ndarray):
        return {"array": pack(value, depth)}
    if isinstance(value, np.generic):
        return {"scalar": pack(np.asarray(value), depth)}
    if kind is bytes:
        return {"bytes": base64.b64encode(value).decode()}
    if kind is complex:
        return {"complex": [encode(value.real), encode(value.imag)]}
    if isinstance(value, Mapping):
        pairs = [[encode(k, depth + 1), encode(v, depth + 1)] for k, v in value.items()]
        return {"ordered" if kind is OrderedDict else "dict": pairs}
    if isinstance(value, list | tuple | set | frozenset) and not hasattr(kind, "_fields"):
        items = [encode(item, depth + 1) for item in value]
        if isinstance(value, list | tuple):
            return items if isinstance(value, list) else {"tuple": items}
        return {"set" if isinstance(value, set) else "frozenset": sorted(items, key=json.dumps)}
    if isinstance(value, int | str | float) and not isinstance(value, Enum):
        return encode(next(t(value) for t in (int, str, float) if isinstance(value, t)))
    parts = take_apart(value)
    fields = {name: encode(field, depth + 1) for name, field in parts.fields.items()}
    return {
        "object": {
            "form": parts.form,
            "class": parts.kind,
            "fields": [list(pair) for pair in fields.items()],
            "repr": parts.shown,
            "plain": isinstance(value, int | str),
        }
    }


def decode(data: Any, depth: int = 0) -> Any:
    if not isinstance(data, list | dict):
        return data
    body: Any
    ((tag, body),) = data.items() if isinstance(data, dict) else [(None, data)]
    if tag in ("int", "float"):
        return int(body, 16) if tag == "int" else float(body)
    _check_depth(depth)
    if tag is None:
        return [decode(item, depth + 1) for item in body]
    if tag in _GROUPS:
        return _GROUPS[tag]([decode(item, depth + 1) for item in body])
    if tag in _MAPPINGS:
        return _MAPPINGS[tag]([(decode(k, depth + 1), decode(v, depth + 1)) for k, v in body])
    match tag:
        case "complex":
            return complex(*map(decode, body))
        case "bytes":
            return base64.b64decode(body, validate=True)
        case "array":
            return unpack(body, depth)
        case "scalar":
            return unpack(body, depth).reshape(())[()]
        case "object":
            fields = {str(name): decode(field, depth + 1) for name, field in body["fields"]}
            parts = Foreign(str(body["form"]), str(body["class"]), fields, str(body["repr"]))
            made = put_together(parts)
            return fields["value"] if made is parts and body["plain"] else made
    raise ValueError(f"{tag!r} is not a kind of value")


def _check_depth(depth: int) -> None:
    if depth >= MAX_DEPTH:
        raise LimitError(f"A value is nested more than {MAX_DEPTH} deep, or holds itself.")


def pack(array: np.ndarray[Any, Any], depth: int = 0) -> dict[str, Any]:
    """A short array as a list, and a long one as its bytes, deflated, in base 64."""
    dtype = array.dtype
    _check_shape(array.shape)
    data: dict[str, Any] = {"dtype": dtype.str, "shape": list(array.shape)}
    if dtype.names:
        fields = [[name, pack(array[name], depth + 1)] for name in dtype.names]
        return data | {"dtype": "record", "fields": fields}
    if dtype.kind == "O" or (array.size <= _LISTED and dtype.kind in "biuf" and dtype.itemsize < 9):
        return data | {"values": [encode(item, depth + 1) for item in array.ravel().tolist()]}
    if not _DTYPE.fullmatch(dtype.str):
        raise Error(f"An array of dtype {dtype} can't be saved. Use numbers or strings.")
    _check_size(array.nbytes)
    return data | {"zlib": base64.b64encode(zlib.compress(array.tobytes(), 1)).decode()}


def unpack(data: Any, depth: int = 0) -> np.ndarray[Any, Any]:
    _check_depth(depth)
    name, shape = data["dtype"], tuple(data["shape"])
    if len(shape) > 64 or not all(type(n) is int and n >= 0 for n in shape):
        raise ValueError("bad shape")
    _check_shape(shape)
    if name == "record":
        fields = {field: unpack(body, depth + 1) for field, body in data["fields"]}
        if not fields or any(a.shape[: len(shape)] != shape for a in fields.values()):
            raise ValueError("bad fields")
        array = np.empty(shape, [(k, a.dtype, a.shape[len(shape) :]) for k, a in fields.items()])
        for field, values in fields.items():
            array[field] = values
        return array
    if not (_DTYPE.fullmatch(name) or (name == "|O" and "values" in data)):
        raise ValueError(f"bad dtype {name!r}")
    dtype = np.dtype(name)
    _check_size(size := math.prod(shape) * dtype.itemsize)
    if "values" in data:
        if dtype.kind not in "biufO":
            raise ValueError(f"bad dtype {name!r} for a list")
        with np.errstate(all="raise", under="ignore"):
            items = [decode(item, depth + 1) for item in data["values"]]
            return np.fromiter(items, dtype).reshape(shape)
    stream = zlib.decompressobj()
    try:
        raw = stream.decompress(base64.b64decode(data["zlib"], validate=True), size + 1)
    except zlib.error:
        raise ValueError("the packed bytes are corrupt") from None
    if len(raw) != size or not stream.eof:
        raise ValueError("the packed bytes don't fit the shape")
    return np.frombuffer(bytearray(raw), dtype).reshape(shape)


def _check_shape(shape: tuple[int, ...]) -> None:
    """An empty array takes no room, but the list of its rows does."""
    _check_size(math.prod(shape) or 1000 * math.prod(n or 1 for n in shape))


def _check_size(size: int) -> None:
    if size > MAX_ARRAY_BYTES:
        raise LimitError(f"An array is larger than the limit of {MAX_ARRAY_BYTES:,} bytes.")


def encode_column(values: Sequence[Any], depth: int = 0) -> Any:
    """Many values. Where they are alike, they are stored together, part by part."""
    kinds = set(map(type, values))
    if len(kinds) == 1 and depth < MAX_DEPTH // 2:
        kind, first, long = kinds.pop(), values[0], len(values) > _LISTED
        if first is None:
            return {"same": None}
        if kind is np.ndarray and first.ndim and len({(v.dtype, v.shape) for v in values}) == 1:
            return {"arrays": pack(np.array(values, first.dtype))}
        if issubclass(kind, np.number | np.bool_):
            return {"arrays": pack(np.array(values))}
        fits = kind is int and -(2**63) <= min(values) <= max(values) < 2**63
        if long and (fits or kind in (float, bool)):
            return {"numbers": pack(np.array(values, kind))}
        if kind in (int, float) and sum(map(abs, values)) < 2**53:
            return list(values)
        if long and kind in (tuple, bytes) and set(map(len, values)) == {len(first)} != {0}:
            if kind is bytes:
                joined = np.frombuffer(b"".join(values), np.uint8)
                return {"bytes": pack(joined.reshape(len(values), -1))}
            parts = ([value[i] for value in values] for i in range(len(first)))
            return {"tuples": [encode_column(part, depth + 1) for part in parts]}
        named = kind is dict and set(map(type, first)) == {str}
        if named and set(map(tuple, values)) == {tuple(first)}:
            parts = ([value[key] for value in values] for key in first)
            return {"dicts": [[k, encode_column(p, depth + 1)] for k, p in zip(first, parts)]}
    return [encode(value, depth) for value in values]


def decode_column(data: Any, count: int, depth: int = 0) -> list[Any]:
    _check_depth(depth)
    if isinstance(data, list):
        values = [decode(item, depth) for item in data]
    else:
        ((tag, body),) = data.items()
        if tag == "same":
            values = [decode(body)] * count
        elif tag == "tuples":
            values = list(zip(*[decode_column(part, count, depth + 1) for part in body]))
        elif tag == "dicts":
            parts = {key: decode_column(part, count, depth + 1) for key, part in body}
            values = [dict(zip(parts, row)) for row in zip(*parts.values())]
        elif tag not in ("arrays", "numbers", "bytes"):
            raise ValueError(f"{tag!r} is not a kind of column")
        elif len(array := unpack(body)) != count:
            raise ValueError(f"expected {count} values, not {len(array)}")
        elif tag == "bytes":
            values = [row.tobytes() for row in array]
        else:
            values = list(array) if tag == "arrays" else array.reshape(count).tolist()
    if len(values) != count:
        raise ValueError(f"expected {count} values, not {len(values)}")
    return values
