"""From each earlier checkpoint format to the next. Each step spells out its own constants, so
that it stays true however the rest of the package changes."""

from collections.abc import Callable
from typing import Any

import numpy as np

State = dict[str, Any]
Arrays = dict[str, np.ndarray]


def from_format_1(old: State, arrays: Arrays) -> State:
    """Format 1 has flat lists of arrays, one optimiser, and a value for every option."""
    options = {"value_lambda": None, "value_activation": "tanh", **old["options"]}
    options |= {"extra_loss": None, "log_info": []}
    history, score, weights = old["history"], old["score"], _listed(arrays, "policy")
    if not old["updates"] and options["normalize_observations"] and _has_statistics(weights):
        # It clipped even before it had statistics, which a count above zero still does.
        weights[3] = np.full(1, 1e-20, np.float32)

    optimizer, rate = options["optimizer"], options["learning_rate"]
    given = list(options)
    if isinstance(optimizer, dict):
        optimizer, rate = optimizer["class_name"], optimizer["config"]["learning_rate"]
        given.remove("learning_rate")
    baseline = (
        {"episode_returns": history["episode_returns"]} if options["baseline"] == "mean" else {}
    )
    if options["baseline"] == "value":
        baseline = {
            "network": {"weights": _listed(arrays, "value"), "trainable": None},
            "optimizers": _optimizer(
                options["value_optimizer"], 0.0, _listed(arrays, "value_optimizer")
            ),
            "returns": history["returns"],
            "random": old["random"]["minibatches"],
        }
    kept = ("versions", "observation_space", "action_space", "env", "needs_mask", "steps")
    snapshots = {name: _listed(arrays, name) for name in ("best", "average")}
    return {
        **{name: old[name] for name in (*kept, "updates", "normalizes_outside")},
        "options": options,
        "given": given,
        "trained_last": False,
        "policy": {"weights": weights, "trainable": None},
        "initial_checksum": None,
        "optimizers": _optimizer(optimizer, rate, _listed(arrays, "policy_optimizer")),
        "advantages": history["advantages"],
        "baseline": baseline,
        "episodes": score["episodes"],
        "seconds": score["seconds"],
        "scores": {
            "returns": score["recent"],
            "best_return": score["best_return"],
            "best_steps": score["best_steps"],
            "updates": old["updates"],
            "snapshots": {name: each for name, each in snapshots.items() if each},
        },
        "env_class": None,
        "position": None,
        "noise": old["random"]["acting"],
        "lineage": [],
    }


def _listed(arrays: Arrays, group: str) -> list[np.ndarray]:
    count = sum(name.startswith(f"{group}/") for name in arrays)
    return [arrays[f"{group}/{index}"] for index in range(count)]


def _has_statistics(weights: list[np.ndarray]) -> bool:
    """They come first: a mean, its remainder, a deviation and a count."""
    return [weight.ndim for weight in weights[:4]] == [1] * 4 and weights[3].tolist() == [0]


def _optimizer(name: str, rate: Any, variables: list[np.ndarray]) -> State:
    """The list is Keras's: its step count, its rate unless that is a schedule, then its slots.
    K-FAC's follow: two moments for each layer, a velocity for each layer, and two numbers."""
    name = name.lower()
    if not isinstance(rate, dict):
        variables = [variables[0], *variables[2:]]
    if name != "kfac":
        return {name: {"groups": [{"weights": None, "variables": variables}]}}
    first = next(
        (i for i in range(len(variables)) if _is_kfac_state(variables[i:])), len(variables)
    )
    group = {"weights": None, "variables": variables[:first]}
    return {name: {"groups": [group], "curvature": variables[first:]}}


def _is_kfac_state(variables: list[np.ndarray]) -> bool:
    layers, rest = divmod(len(variables) - 2, 3)
    shapes = [variable.shape for variable in variables]
    moments = [(width, width) for shape in shapes[2 * layers : -2] for width in shape]
    return layers > 0 and not rest and shapes[: 2 * layers] == moments and shapes[-2:] == [(), ()]


MIGRATIONS: dict[int, Callable[[State, Arrays], State]] = {1: from_format_1}
