"""`load_policy`: any export, with the agent's `act`."""

from collections.abc import Hashable
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

from gymnasium import spaces

from tfreinforce.acting.actor import Actor
from tfreinforce.acting.keys import Keyed
from tfreinforce.checkpoints.archive import checkpoint_path, checkpoints_in
from tfreinforce.deploy.manifest import format_of
from tfreinforce.deploy.runtimes import RUNTIMES, Runtime
from tfreinforce.errors import DamagedFileError, InputError, ReinforceError, describe
from tfreinforce.spaces.interface import Interface
from tfreinforce.spaces.leaves import as_array


class LoadedPolicy:
    """An export, as `load_policy` opens it. Several threads may share one."""

    observation_space: spaces.Space
    action_space: spaces.Space
    metadata: dict[str, Any]  # The export's manifest.

    def __init__(self, runtime: Runtime, seed: int | None) -> None:
        self._interface = interface = runtime.manifest.interface
        self._for_items = lru_cache(64)(interface.for_items)
        self.actor = Actor(runtime, interface, seed)
        self._keys = Keyed(self.actor.fork)
        self.observation_space = interface.observations.space
        self.action_space = interface.actions.space
        self.metadata = runtime.manifest.fields

    def act(
        self,
        observation: Any,
        *,
        deterministic: bool = True,
        mask: Any = None,
        key: Hashable = None,
    ) -> Any:
        """Choose an action.

        Args:
            observation: One raw observation, or a batch of them.
            deterministic: Whether to take the greedy action rather than sample one.
            mask: 1 for each allowed option and 0 for the others.
            key: Whose episode this is. A recurrent policy keeps a state for each key.

        Returns:
            An action that the action space contains, or a batch of them.

        Raises:
            InputError: If the observation or the mask does not fit, or a needed mask is missing.
        """
        return self._choose(observation, mask, key, deterministic, scored=False)

    def decide(
        self, observation: Any, *, mask: Any = None, key: Hashable = None
    ) -> tuple[Any, Any]:
        """Sample an action, for a log that an agent's `learn_from` and `estimate` can use.

        Args:
            observation: As for `act`.
            mask: As for `act`.
            key: As for `act`.

        Returns:
            The action, and its log-probability; for real numbers, their log-density.
        """
        action, log_prob = self._choose(observation, mask, key, deterministic=False, scored=True)
        return action, log_prob

    def reset(self, key: Hashable = None) -> None:
        """Forget the recurrent state of this thread and of all keys, as an episode starts.

        Args:
            key: Forget that key's alone.
        """
        self._keys.drop(key)
        if key is None:
            self.actor.reset()

    def _choose(
        self, observation: Any, mask: Any, key: Hashable, deterministic: bool, scored: bool
    ) -> Any:
        interface = self._interface_for(observation)
        observations, batch = interface.observations.read_one_or_many(observation)
        allowed = interface.read_mask(mask, observations)
        actor = self.actor if key is None or not interface.state_size else self._keys.of(key)
        actions = actor.act(observations, allowed, deterministic, scored)
        if not scored:
            return interface.actions.write(actions, batch)
        log_probs = actions.pop()
        return interface.actions.write(actions, batch), log_probs if batch else log_probs.item()

    def _interface_for(self, observation: Any) -> Interface:
        interface = self._interface
        if interface.items is None:
            return interface
        shape = as_array(interface.observations.split(observation)[interface.items]).shape
        return self._for_items(shape[-2]) if len(shape) > 1 and shape[-2] else interface


def as_opponent(opponent: Any) -> Any:
    """An export, open or by its path, as `EvaluationPlan` takes it; anything else as it is."""
    if isinstance(opponent, str | PathLike) and opponent not in ("random", "self"):
        opponent = load_policy(opponent)
    return opponent.actor if isinstance(opponent, LoadedPolicy) else opponent


def load_policy(path: str | PathLike[str], *, seed: int | None = None) -> LoadedPolicy:
    """Open an export. A TFLite or ONNX one needs no TensorFlow.

    Args:
        path: A SavedModel, a TFLite or ONNX file, or a run's folder, for the export in it.
        seed: For sampled actions.

    Returns:
        The policy, with the agent's `act`, `decide` and `reset`.

    Raises:
        InputError: If there is no export at `path`, or it is damaged or of a newer format.
    """
    run = path = Path(path).expanduser()
    if format_of(run / "savedmodel"):
        path = run / "savedmodel"
    if not path.exists():
        raise InputError(f"There is nothing at {path}.")
    if (kind := format_of(path)) is None:
        raise InputError(f"{path} is not an export of tfreinforce's, or it is damaged.")
    try:
        policy = LoadedPolicy(RUNTIMES[kind](path), seed)
    except ReinforceError:
        raise
    except Exception as error:
        raise DamagedFileError(f"{path} is damaged ({describe(error)[:200]}).") from error
    exported = checkpoint_path(run, policy.metadata["steps"])
    if path != run and any(newer > exported for newer in checkpoints_in(run)):
        raise InputError(
            f"The run in {run} has trained on since its export. Resume it to its end, or open "
            f"{path} for the earlier policy."
        )
    return policy
