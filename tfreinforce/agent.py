"""`ReinforceAgent`: the public face of the layers below."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from gymnasium import spaces

import tfreinforce.model  # noqa: F401 (settles Keras's backend before TensorFlow imports Keras)
from tfreinforce.checkpoints.contents import load_checkpoint, save_checkpoint
from tfreinforce.config import Options, StopRules
from tfreinforce.deploy.export import export_policy
from tfreinforce.envs.sources import EnvSource
from tfreinforce.errors import InputError
from tfreinforce.learning.learner import UpdateStats
from tfreinforce.model.inspection import distribution_at, value_at
from tfreinforce.model.policy import Policy
from tfreinforce.rollout.memory import Memory
from tfreinforce.system import uninterrupted
from tfreinforce.training.display import progress_display
from tfreinforce.training.evaluation import Evaluation
from tfreinforce.training.state import AgentState
from tfreinforce.training.trainer import Hooks, Progress, train


class ReinforceAgent:
    """Monte-Carlo REINFORCE with a learned baseline, unless `options` say otherwise.

    `env` is a Gymnasium env, a vector env, an id, or a function that makes an env. Without one,
    give the two spaces. `options` are the fields of `tfreinforce.config.Options`.
    """

    def __init__(
        self,
        env: Any = None,
        *,
        observation_space: spaces.Space | None = None,
        action_space: spaces.Space | None = None,
        **options: Any,
    ) -> None:
        checked = Options.of(options)
        if "learning_rate" in options and not isinstance(checked.optimizer, str):
            raise InputError("A Keras optimiser has its own learning_rate: set it there.")
        if env is not None and observation_space is None and action_space is None:
            self._adopt(AgentState.for_env(EnvSource(env), checked))
        elif env is None and observation_space is not None and action_space is not None:
            self._adopt(AgentState(observation_space, action_space, checked))
        else:
            raise InputError("Give either an env, or both observation_space= and action_space=.")

    def _adopt(self, state: AgentState) -> None:
        self._state = state
        self._memory = Memory(state.actor, state.options, state.source)

    @property
    def policy(self) -> Policy:
        """The `keras.Model`, observation statistics included."""
        return self._state.learner.policy

    @property
    def options(self) -> Options:
        return self._state.options

    @property
    def steps(self) -> int:
        """Env steps learned from so far."""
        return self._state.learner.steps

    def act(self, observation: Any, *, deterministic: bool = False, mask: Any = None) -> Any:
        """An action for the env (a batch of them for a vector env), sampled unless greedy."""
        return self._memory.act(observation, mask, deterministic)

    def remember(
        self,
        observation: Any,
        action: Any,
        reward: Any,
        terminated: Any = False,
        truncated: Any = False,
        *,
        next_observation: Any = None,
        mask: Any = None,
        success: Any = None,
    ) -> None:
        """Keep a step for `learn`. Either flag ends the episode, and a truncated one is
        bootstrapped from `next_observation` if that is given."""
        self._memory.remember(
            observation, action, reward, terminated, truncated, next_observation, mask, success
        )

    def learn(self) -> UpdateStats:
        """One update from the memory, which is emptied. An open episode counts as ended; with a
        `horizon` it is bootstrapped and goes on."""
        with uninterrupted():
            stats = self._state.learn(self._memory.experience())
            self._memory.clear()
            self._state.learner.wait()
        return stats

    def reset(self) -> None:
        """Drop an unfinished episode and the recurrent state."""
        self._memory.reset()

    def distribution(self, observation: Any, mask: Any = None) -> Any:
        """π(·|observation) as a TensorFlow Probability distribution; a Box's before clipping."""
        return distribution_at(self._state, observation, mask)

    def value(self, observation: Any) -> float | np.ndarray:
        """The baseline's estimate of the return."""
        return value_at(self._state, observation)

    def train(
        self,
        steps: int | None = None,
        *,
        episodes: int | None = None,
        seconds: float | None = None,
        target_return: float | None = None,
        on_update: Callable[[Progress], object] | None = None,
        workers: int = 0,
        ray: str | None = None,
        progress: bool = True,
    ) -> Progress:
        """Train for that many more steps, episodes or seconds, or until the last 100 episodes
        average `target_return`, or until `on_update` returns True: whichever comes first.

        `workers` processes play the envs, on the Ray cluster at `ray` if that is given.
        """
        rules = StopRules(steps, episodes, seconds, target_return)
        if rules == StopRules() and on_update is None:
            raise InputError("Say when to stop: steps, episodes, seconds, target_return or a hook.")
        rules = self._state.from_now(rules)
        with progress_display(rules.steps, self.steps) if progress else nullcontext() as show:
            hooks = Hooks(record=show, on_update=on_update)
            return train(self._state, rules, hooks, workers, ray)

    def evaluate(
        self, episodes: int = 100, deterministic: bool = True, *, seed: int = 0, env: Any = None
    ) -> Evaluation:
        """Play whole episodes on copies of the env, or on `env`. Training is not affected."""
        return self._state.evaluate(episodes, deterministic, seed, env)

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file with all that training needs, but for steps not yet learned from."""
        save_checkpoint(self._state, Path(path).expanduser())

    @classmethod
    def load(
        cls,
        path: str | PathLike[str],
        env: Any = None,
        *,
        custom_objects: Mapping[str, Any] | None = None,
        **keras_objects: Any,
    ) -> Self:
        """The agent in a checkpoint, or in a run's newest one.

        Code is never taken from the file. If the agent has classes of your own, pass them in
        `custom_objects`, or pass `network=`, `value_network=`, `optimizer=` or `learning_rate=`.
        """
        state = load_checkpoint(Path(path).expanduser(), custom_objects, **keras_objects)
        if env is not None:
            state.attach(EnvSource(env))
        agent = cls.__new__(cls)
        agent._adopt(state)
        return agent

    def export(self, path: str | PathLike[str], format: str | None = None) -> Path:
        """Write the policy as "savedmodel", "tflite" or "onnx", once it is seen to act as the
        agent does. Without `format`, a SavedModel unless the path ends in one of the other two."""
        return export_policy(self._state, Path(path).expanduser(), format)
