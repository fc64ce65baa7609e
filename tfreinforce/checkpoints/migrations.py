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


def from_format_2(old: State, arrays: Arrays) -> State:
    """Its built-in networks have no LayerNorm, its unset options had other defaults, and its
    K-FAC state is one list, for the dense layers up to 384 wide."""
    options = with_plain_networks(old["options"])
    given = [name for name in options if old["updates"] or name in old["given"]]
    if isinstance(options["optimizer"], dict) and "learning_rate" in given:
        given.remove("learning_rate")
    baseline = old["baseline"]
    if "network" in baseline:
        baseline = _with_kfac_layers(baseline, baseline["network"]["weights"])
    state = _with_kfac_layers(old, old["policy"]["weights"])
    return state | {"options": options, "given": given, "baseline": baseline}


def with_plain_networks(options: State) -> State:
    """Options from before format 3, with those added that describe their networks."""
    widths = options.get("hidden_sizes", [64, 64])
    plain = {"activation": "tanh", "value_activation": "tanh", "layer_norm": False}
    return {**plain, "value_hidden_sizes": widths, "value_lambda": None, **options}


def _with_kfac_layers(owner: State, weights: list[np.ndarray]) -> State:
    """Adam's averages for the other weights are left behind: K-FAC steps those now."""
    if "kfac" not in owner["optimizers"]:
        return owner
    old = owner["optimizers"]["kfac"]
    variables, place = old["curvature"], len(weights)
    count, layers = len(variables) // 3, {}
    for index in reversed(range(count)):  # From the head down, each is a kernel and its bias.
        moments, velocity = variables[2 * index : 2 * index + 2], variables[2 * count + index]
        shapes = [velocity[1:].shape, velocity[0].shape]
        while [x.shape for x in weights[place : place + 2]] != shapes:
            place = range(place)[-1]  # Raises if there is none.
        inverses = list(map(np.zeros_like, moments))  # Which has them computed.
        layers[str(place)] = [*moments, *inverses, variables[-2], velocity]
        place -= 1
    kfac = {"groups": [], "layers": layers, "totals": variables[-2:]}
    return owner | {"optimizers": owner["optimizers"] | {"kfac": kfac}}


def from_format_3(old: State, arrays: Arrays) -> State:
    """Its images are not centred, and its networks' inputs go by their order. Adam's averages
    within K-FAC are by the weights' places, which move now that K-FAC steps embeddings."""
    for owner, option in ((old, "network"), (old["baseline"], "value_network")):
        if "Embedding" in str(old["options"][option]) and "kfac" in owner["optimizers"]:
            owner["optimizers"]["kfac"]["groups"] = []
    return old | {"options": with_plain_encoder(old["options"]), "magnet": [], "fitted_at": None}


def with_plain_encoder(options: State) -> State:
    """Options from before format 4, with those added that describe their networks."""
    return {"encoder": "plain", "head": True, "group_size": None, "magnet": 0.0, **options}


MIGRATIONS: dict[int, Callable[[State, Arrays], State]] = {
    1: from_format_1,
    2: from_format_2,
    3: from_format_3,
}
