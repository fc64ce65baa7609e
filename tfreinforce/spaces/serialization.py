"""A space as JSON, and back."""

from typing import Any

import numpy as np
from gymnasium import spaces

from tfreinforce.spaces.layout import children


def space_to_json(space: spaces.Space) -> dict[str, Any]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        kind = "Dict" if isinstance(space, spaces.Dict) else "Tuple"
        return {"type": kind, "spaces": [[k, space_to_json(sub)] for k, sub in children(space)]}
    fields: dict[str, Any]
    if isinstance(space, spaces.Box):
        fields = {"type": "Box", "low": _bound(space.low), "high": _bound(space.high)}
    elif isinstance(space, spaces.Discrete):
        fields = {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
    elif isinstance(space, spaces.MultiDiscrete):
        fields = {"type": "MultiDiscrete", "n": space.nvec.tolist(), "start": space.start.tolist()}
    else:
        fields = {"type": "MultiBinary"}
    return {**fields, "shape": [int(n) for n in space.shape or ()], "dtype": str(space.dtype)}


def space_from_json(fields: dict[str, Any]) -> spaces.Space:
    kind = fields["type"]
    if kind in ("Dict", "Tuple"):
        subs = {key: space_from_json(sub) for key, sub in fields["spaces"]}
        return spaces.Dict(subs) if kind == "Dict" else spaces.Tuple(subs.values())
    shape, dtype = tuple(fields["shape"]), np.dtype(fields["dtype"]).type
    if kind == "Box":
        low, high = (np.resize(np.array(fields[side], dtype), shape) for side in ("low", "high"))
        return spaces.Box(low, high, shape, dtype)
    if kind == "Discrete":
        return spaces.Discrete(fields["n"], start=fields["start"], dtype=dtype)
    if kind == "MultiDiscrete":
        return spaces.MultiDiscrete(fields["n"], dtype, start=fields["start"])
    return spaces.MultiBinary(shape[0] if len(shape) == 1 else shape)


def _bound(values: np.ndarray) -> list[Any]:
    """Flat, with one entry if all are equal. JSON has no infinity, so that is a string."""
    flat = values.ravel()
    listed = (flat[:1] if (flat == flat[:1]).all() else flat).tolist()
    return [str(value) if np.isinf(value) else value for value in listed]
