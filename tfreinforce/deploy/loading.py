"""`load_policy`: any export, with the agent's `act`."""

from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

from gymnasium import spaces

from tfreinforce.acting.actor import Actor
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
        self.observation_space = interface.observations.space
        self.action_space = interface.actions.space
        self.metadata = runtime.manifest.fields

    def act(self, observation: Any, *, deterministic: bool = True, mask: Any = None) -> Any:
        """Choose an action.

        Args:
            observation: One raw observation, or a batch of them.
            deterministic: Whether to take the greedy action rather than sample one.
            mask: 1 for each allowed option and 0 for the others.

        Returns:
            An action that the action space contains, or a batch of them.

        Raises:
            InputError: If the observation or the mask does not fit, or a needed mask is missing.
        """
        interface = self._interface_for(observation)
        observations, batch = interface.observations.read_one_or_many(observation)
        allowed = interface.read_mask(mask, observations)
        return interface.actions.write(self.actor.act(observations, allowed, deterministic), batch)

    def reset(self) -> None:
        """Forget this thread's recurrent state. Call it at the start of each episode."""
        self.actor.reset()

    def _interface_for(self, observation: Any) -> Interface:
        interface = self._interface
        if interface.items is None:
            return interface
        shape = as_array(interface.observations.split(observation)[interface.items]).shape
        return self._for_items(shape[-2]) if len(shape) > 1 and shape[-2] else interface


def load_policy(path: str | PathLike[str], *, seed: int | None = None) -> LoadedPolicy:
    """Open an export. A TFLite or ONNX one needs no TensorFlow.

    Args:
        path: A SavedModel, a TFLite or ONNX file, or a run's folder, for the export in it.
        seed: For sampled actions.

    Returns:
        The policy, with the agent's `act` and `reset`.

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
