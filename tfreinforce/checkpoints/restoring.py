"""What of a checkpoint's state a new agent takes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gymnasium import spaces

from tfreinforce.checkpoints.archive import State
from tfreinforce.config import POINTER, Options, overriding
from tfreinforce.envs.sources import EnvSource
from tfreinforce.errors import DamagedFileError, describe
from tfreinforce.spaces.interface import Interface
from tfreinforce.spaces.layout import Arrays
from tfreinforce.spaces.serialization import space_from_json, space_to_json


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError) as error:
        raise DamagedFileError(f"{path} is damaged ({describe(error)}).") from error


def stored_spaces(state: State) -> tuple[spaces.Space, spaces.Space]:
    return space_from_json(state["observation_space"]), space_from_json(state["action_space"])


def with_items_of(state: State, source: EnvSource | None) -> State:
    """The state of a pointer, for an env with another number of items. Its weights fit any."""
    if source is None or state["options"]["network"] != POINTER:
        return state
    stored = Interface(*stored_spaces(state), points=True)
    if stored.fitted_to(source.observation_space, source.action_space, "The agent") is stored:
        return state
    names = ("observation_space", "action_space")
    own = {name: space_to_json(getattr(source, name)) for name in names}
    return state | own | {"scores": {}, "position": None}


def state_for(
    state: State, given: Mapping[str, Any], fresh: bool, weights: Arrays | None = None
) -> State:
    """The state for an agent with the `given` options. A `fresh` one has the networks alone,
    with `weights` in the policy if there are any."""
    options, stored = Options.of(overriding({}, given)), state["options"]
    if options.baseline != stored["baseline"]:
        state = state | {"baseline": {}}
    if options.seed != stored["seed"]:
        state = state | {"noise": None, "position": None}
    if not fresh:
        return state
    value = state["baseline"] if "network" in state["baseline"] else {}
    return state | {
        "policy": state["policy"] | {"weights": weights or state["policy"]["weights"]},
        "baseline": value and value | {"optimizers": {}, "random": None},
        **dict.fromkeys(("steps", "updates", "episodes", "seconds"), 0),
        **{name: {} for name in ("optimizers", "advantages", "scores")},
        "noise": None,
        "position": None,
        "trained_last": False,
        "lineage": [],
        "magnet": [],
        "fitted_at": None if state["fitted_at"] is None else 0,
    }
