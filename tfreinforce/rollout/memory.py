"""The hand-written loop's side of things: `act`, `remember`, and what was remembered."""

import reprlib
from collections import deque
from typing import Any

import numpy as np

from tfreinforce.acting.actor import Actor, missing_mask
from tfreinforce.config import Options
from tfreinforce.envs.sources import EnvSource
from tfreinforce.errors import InputError
from tfreinforce.rollout.buffer import Ending, RolloutBuffer, Step, lane_slice, read_rewards
from tfreinforce.rollout.experience import Experience
from tfreinforce.spaces.layout import Arrays
from tfreinforce.spaces.leaves import FLOAT32_MAX

# An `act` call: the observation, mask and action objects, each followed by our copy of it.
Decision = tuple[Any, Arrays, Any, np.ndarray | None, Any, Arrays]
NO_ENDINGS: dict[int, Ending] = {}
NUMBERS, FLAGS = (float, int, np.float32), (bool, np.bool_)  # Those that need no conversion.


class Memory:
    """Acts and records for one env, or for a vector env.

    An env may overwrite an array that it returned or was given before `remember` sees it. So
    `act` keeps its copies, and `remember` uses them when it is handed the same objects.
    """

    def __init__(self, actor: Actor, options: Options, source: EnvSource | None) -> None:
        self.actor, self._interface, self._options = actor, actor.interface, options
        self._lanes = source.lanes if source else None
        self._count, self._lazy_reset = self._lanes or 1, bool(source and source.lazy_reset)
        self._buffer = RolloutBuffer(actor.interface, self._count)
        self._decisions: deque[Decision] = deque(maxlen=4)
        self._first_states = actor.state(self._count)
        self._resetting: np.ndarray | None = None  # Lanes whose next step only resets them.
        self._next_observations: Arrays | None = None
        self._successes: dict[int, bool] = {}

    def act(self, observation: Any, mask: Any, deterministic: bool) -> Any:
        interface, batch = self._interface, self._lanes
        if batch and interface.observations.batch_size(observation) is None:
            batch = None  # An agent trained on a vector env can play a single one.
        observations = interface.observations.read(observation, batch)
        allowed = None
        if mask is not None or interface.mask_leaves:
            allowed = interface.read_mask(mask, observations, self._resetting if batch else None)
        actions = self.actor.act(observations, allowed, deterministic)
        action = interface.actions.write(actions, batch)
        if batch == self._lanes:
            self._decisions.append((observation, observations, mask, allowed, action, actions))
        return action

    def remember(
        self,
        observation: Any,
        action: Any,
        reward: Any,
        terminated: Any,
        truncated: Any,
        next_observation: Any,
        mask: Any,
        success: Any,
    ) -> None:
        # Everything is checked before anything is kept.
        age = self._find_decision(observation)
        observations, actions, allowed = self._read_decision(age, observation, action, mask)
        if self._lanes or not (isinstance(reward, NUMBERS) and abs(float(reward)) <= FLOAT32_MAX):
            rewards = read_rewards(reward, self._count)
            reward = rewards if self._lanes else rewards.item()
        following = None
        if next_observation is not None:
            following = self._interface.observations.read(next_observation, self._lanes)
        successes = self._successes
        if success is not None:
            successes = dict(enumerate(self._read_flags("success", success).tolist()))
        step = Step(reward, NO_ENDINGS)
        plain = isinstance(terminated, FLAGS) and isinstance(truncated, FLAGS)
        if not plain or terminated or truncated or self._resetting is not None:
            step = self._read_step(reward, terminated, truncated, following, successes)
        if allowed is not None and self._is_forbidden(allowed, actions, step):
            raise InputError(f"The action {reprlib.repr(action)} is forbidden by its mask.")

        self._buffer.add(observations, actions, allowed, step)
        self._next_observations, self._successes = following, successes
        if allowed is not None:
            self.actor.needs_mask = True
        while age is not None and len(self._decisions) > age:
            self._decisions.popleft()
        if step.endings or self._resetting is not None:
            self._close_episodes(step)

    def experience(self) -> Experience:
        """All that was remembered. It stays until `clear`, so a failed update loses nothing."""
        if not self._buffer:
            raise InputError(
                "There is nothing to learn from: call remember(observation, action, reward) "
                "after each step, then learn()."
            )
        horizon, is_open = self._options.horizon, self._buffer.open_lanes()
        if horizon and is_open.any() and self._next_observations is None:
            raise InputError(
                "With a horizon, an open episode is bootstrapped from where it stands: pass "
                "next_observation= to remember(), or end the episode with terminated=True."
            )
        following = self._next_observations if horizon else None
        experience = self._buffer.peek(
            self._first_states, horizon, following, successes=self._successes
        )
        if not len(experience.rewards):
            raise InputError("There is nothing to learn from: the remembered steps were resets.")
        return experience

    def clear(self) -> None:
        self._buffer.clear()
        if not self._options.horizon:
            self.actor.reset()
            self._successes = {}
        self._first_states = self.actor.state(self._count)

    def reset(self) -> None:
        """Drop unfinished episodes, and the recurrent state."""
        self._buffer.drop_open_episodes()
        self.actor.reset()
        if not self._buffer:
            self._first_states = self.actor.state(self._count)
        self._decisions.clear()
        self._resetting, self._next_observations, self._successes = None, None, {}

    def _find_decision(self, observation: Any) -> int | None:
        """How many `act` calls ago this very object was acted on, if it was."""
        ages = [age for age, d in enumerate(reversed(self._decisions)) if d[0] is observation]
        if len(ages) > 1:
            # A spare act() after the step saw what the array holds now, not what it held.
            now = self._interface.observations.read(observation, self._lanes)
            for age in ages:
                if not all(map(np.array_equal, now, self._decisions[-1 - age][1])):
                    return age
        return ages[0] if ages else None

    def _read_decision(
        self, age: int | None, observation: Any, action: Any, mask: Any
    ) -> tuple[Arrays, Arrays, np.ndarray | None]:
        interface = self._interface
        if age is None:
            observations = interface.observations.read(observation, self._lanes)
            acted_mask = allowed = None
        else:
            _, observations, acted_mask, allowed, _, _ = self._decisions[-1 - age]
        if age is None or (mask is not None and mask is not acted_mask):
            allowed = interface.read_mask(mask, observations, self._resetting)
        if allowed is None and self.actor.needs_mask:
            raise missing_mask()
        for decision in reversed(self._decisions):
            if decision[4] is action:
                return observations, decision[5], allowed
        return observations, interface.actions.read(action, self._lanes), allowed

    def _is_forbidden(self, allowed: np.ndarray, actions: Arrays, step: Step) -> bool:
        fine = self._interface.allows(allowed, actions)
        return not (fine if step.idle is None else fine | step.idle).all()

    def _read_step(
        self,
        reward: Any,
        terminated: Any,
        truncated: Any,
        following: Arrays | None,
        successes: dict[int, bool],
    ) -> Step:
        over = self._read_flags("terminated", terminated)
        done = over | self._read_flags("truncated", truncated)
        endings = {
            lane: Ending(
                lane_slice(following, lane) if following and not over[lane] else None,
                successes.get(lane),
            )
            for lane in np.flatnonzero(done).tolist()
        }
        options = self._options
        judged = options.returns != "outcome" or options.success_return is not None
        if not judged and any(ending.success is None for ending in endings.values()):
            raise unknown_outcome()
        if self._resetting is None:
            return Step(reward, endings)
        # A reward or a flag shows a real step: the user has reset the envs meanwhile.
        return Step(reward, endings, self._resetting & (reward == 0) & ~done)

    def _read_flags(self, name: str, flags: Any) -> np.ndarray:
        array = np.asarray(None if isinstance(flags, tuple) else flags)
        shapes = [(), (self._lanes,)]
        if array.dtype.kind not in "fiub" or array.shape not in shapes or (array**2 != array).any():
            raise InputError(
                f"{name} must be True or False for each env, got {reprlib.repr(flags)}. "
                "A next observation is passed by keyword, as next_observation=."
            )
        return np.broadcast_to(array.astype(bool), self._count)

    def _close_episodes(self, step: Step) -> None:
        done = np.zeros(self._count, bool)
        done[list(step.endings)] = True
        self.actor.reset(done if step.idle is None else done | step.idle)
        self._resetting = done if self._lazy_reset and step.endings else None
        self._successes = {lane: s for lane, s in self._successes.items() if not done[lane]}


def unknown_outcome() -> InputError:
    return InputError(
        'returns="outcome" needs to know whether an episode succeeded: pass success= to '
        'remember(), have the env give info["is_success"], or set success_return.'
    )
