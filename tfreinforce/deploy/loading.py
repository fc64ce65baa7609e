"""`load_policy`: any export, with the agent's `act`."""

from os import PathLike
from pathlib import Path
from typing import Any

from tfreinforce.acting.actor import Actor
from tfreinforce.deploy.manifest import format_of
from tfreinforce.deploy.runtimes import RUNTIMES, Runtime
from tfreinforce.envs.description import describe
from tfreinforce.errors import InputError, ReinforceError


class LoadedPolicy:
    def __init__(self, runtime: Runtime, seed: int | None) -> None:
        self._interface = interface = runtime.manifest.interface
        self.actor = Actor(runtime, interface, seed, runtime.manifest.needs_mask)
        self.observation_space = interface.observations.space
        self.action_space = interface.actions.space
        self.metadata = runtime.manifest.fields

    def act(self, observation: Any, *, deterministic: bool = True, mask: Any = None) -> Any:
        """The greedy action unless told otherwise; a batch of them for a batch of observations."""
        interface, batch = self._interface, None
        try:
            observations = interface.observations.read(observation)
        except InputError:
            if not (batch := interface.observations.batch_size(observation)):
                raise
            observations = interface.observations.read(observation, batch)
        allowed = interface.read_mask(mask, observations)
        return interface.actions.write(self.actor.act(observations, allowed, deterministic), batch)

    def reset(self) -> None:
        """Forget the recurrent state. Call it at the start of each episode."""
        self.actor.reset()


def load_policy(path: str | PathLike[str], *, seed: int | None = None) -> LoadedPolicy:
    """Open a SavedModel, TFLite or ONNX export, or the one in a run's folder.

    `seed` is for sampled actions.
    """
    path = Path(path).expanduser()
    if format_of(path / "savedmodel"):
        path /= "savedmodel"
    if not path.exists():
        raise InputError(f"There is nothing at {path}.")
    if (kind := format_of(path)) is None:
        raise InputError(f"{path} is not an export of tfreinforce's, or it is damaged.")
    try:
        return LoadedPolicy(RUNTIMES[kind](path), seed)
    except ReinforceError:
        raise
    except Exception as error:
        raise InputError(f"{path} is damaged ({describe(error)[:200]}).") from error
