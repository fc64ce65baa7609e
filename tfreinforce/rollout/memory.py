"""The hand-written loop's side of things: `act`, `remember`, and what was remembered."""

import reprlib
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from tfreinforce.acting.actor import Actor
from tfreinforce.config import Options
from tfreinforce.envs.results import PLAIN_FLAGS, PLAIN_REWARDS, SUCCESS, Ending, Step, read_rewards
from tfreinforce.envs.sources import EnvSource
from tfreinforce.errors import InputError
from tfreinforce.rollout.buffer import RolloutBuffer
from tfreinforce.rollout.decisions import Decision, Decisions, key_of
from tfreinforce.rollout.experience import Experience, unknown_outcome
from tfreinforce.spaces.layout import Arrays, Maybe, lane_slice
from tfreinforce.spaces.leaves import FLOAT32_MAX

NO_ENDINGS: dict[int, Ending] = {}
Infos = dict[int, dict[str, float]]  # By lane.


class Memory:
    """Acts and records for one env, or for a vector env."""

    def __init__(self, actor: Actor, options: Options, source: EnvSource | None) -> None:
        self.actor, self._interface, self._options = actor, actor.interface, options
        self._source, self._lanes = source, source.lanes if source else None
        self._count, self._mode = self._lanes or 1, source and source.autoreset_mode
        self.buffer = RolloutBuffer(actor.interface, self._count)
        self._decisions = Decisions(actor.interface, self._lanes)
        self._first_states = actor.state(self._count)
        self._resetting: Maybe = None  # Lanes whose next step only resets them.
        self._unconfirmed: dict[int, Ending] = {}  # Their endings, as the buffer holds them.
        self._next_observations: Arrays | None = None
        self._infos: Infos = {}

    def in_episode(self) -> bool:
        return bool(self.buffer.open_lanes().any())

    def act(self, observation: Any, mask: Any, deterministic: bool, scored: bool = False) -> Any:
        """The action; if `scored`, with its log-probability."""
        interface, batch = self._interface, self._lanes
        if batch and interface.observations.batch_size(observation) is None:
            batch = None  # An agent trained on a vector env can play a single one.
        observations = interface.observations.read(observation, batch)
        allowed = None
        if mask is not None or interface.mask_leaves:
            allowed = interface.read_mask(mask, observations, self._resetting if batch else None)
        actions = self.actor.act(observations, allowed, deterministic, scored)
        log_probs = actions.pop() if scored else None
        action = interface.actions.write(actions, batch)
        if batch == self._lanes:
            decision = (observation, observations, mask, allowed, action, actions)
            self._decisions.recent.append(decision)
            if mask is not None and allowed is not None:
                self._decisions.masked.append((key_of(observations, actions), allowed.tobytes()))
        return action if log_probs is None else (action, log_probs if batch else log_probs.item())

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
        decision = self._decisions.find(observation)
        observations, actions, allowed = self._read(decision, observation, action, mask)
        if self._lanes or not (
            isinstance(reward, PLAIN_REWARDS) and abs(float(reward)) <= FLOAT32_MAX
        ):
            rewards = read_rewards(reward, self._count)
            reward = rewards if self._lanes else rewards.item()
        following = None
        if next_observation is not None:
            following = self._interface.observations.read(next_observation, self._lanes)
        infos = self._infos
        if success is not None:
            flags = self._read_flags("success", success)
            infos = {lane: {SUCCESS: float(flag)} for lane, flag in enumerate(flags)}
        step = Step(reward, NO_ENDINGS)
        plain = isinstance(terminated, PLAIN_FLAGS) and isinstance(truncated, PLAIN_FLAGS)
        if not plain or terminated or truncated or self._resetting is not None:
            step = self._read_step(reward, terminated, truncated, observations, following, infos)
        if allowed is not None and self._is_forbidden(allowed, actions, step):
            raise InputError(f"The action {reprlib.repr(action)} is forbidden by its mask.")

        self.buffer.add(observations, actions, allowed, step)
        self._next_observations, self._infos = following, infos
        if allowed is not None:
            self._interface.needs_mask = True
        self._decisions.remembered(decision)
        if step.endings or self._resetting is not None:
            self._close_episodes(step, observations)

    def add_reward(self, reward: Any, terminated: Any) -> None:
        """To the last step, which there must be."""
        if self._lanes:
            raise InputError("add_reward() is for one episode at a time: give it a key=.")
        rewards, over = read_rewards(reward, 1), self._read_flags("terminated", terminated)
        if ends := over.item() and self.in_episode():
            self._check_judged([self._infos.get(0, {})])
        self.buffer.amend(rewards, over, info=self._infos.get(0, {}))
        if ends:
            self.actor.reset()
            self._infos = {}

    def experience(self) -> Experience:
        """All that was remembered. It stays until `clear`, so a failed update loses nothing."""
        if not self.buffer:
            raise InputError(
                "There is nothing to learn from: call remember(observation, action, reward) "
                "after each step, then learn()."
            )
        horizon, is_open = self._options.horizon, self.buffer.open_lanes()
        if horizon and is_open.any() and self._next_observations is None:
            raise InputError(
                "With a horizon, an open episode is bootstrapped from where it stands: pass "
                "next_observation= to remember(), or end the episode with terminated=True."
            )
        following = self._next_observations if horizon else None
        experience = self.buffer.experience(
            self._first_states, horizon, following, infos=self._infos
        )
        if not len(experience.rewards):
            raise InputError("There is nothing to learn from: the remembered steps were resets.")
        return experience

    def clear(self) -> None:
        self.buffer.clear()
        self._decisions.clear_masks()
        if not self._options.horizon:
            self.actor.reset()
            self._infos = {}
        self._first_states = self.actor.state(self._count)

    def reset(self) -> None:
        """Drop unfinished episodes, and the recurrent state."""
        self.buffer.drop_open_episodes()
        self.actor.reset()
        if not self.buffer:
            self._first_states = self.actor.state(self._count)
        self._decisions.recent.clear()
        self._decisions.clear_masks()
        self._resetting, self._next_observations, self._infos = None, None, {}

    def copy_from(self, other: Memory) -> None:
        """Take over all that another memory holds. Its arrays are never written to."""
        self.buffer = other.buffer.copy(self._interface)
        self._first_states, self._resetting = other._first_states, other._resetting
        self._next_observations, self._infos = other._next_observations, other._infos
        self.actor.set_state(other.actor.state(self._count))

    def _read(
        self, decision: Decision | None, observation: Any, action: Any, mask: Any
    ) -> tuple[Arrays, Arrays, Maybe]:
        interface, decisions = self._interface, self._decisions
        if decision:
            observations = decision.observations
        else:
            observations = interface.observations.read(observation, self._lanes)
        actions = decision.actions if decision and decision.action is action else None
        actions = (
            actions or decisions.find_actions(action) or interface.actions.read(action, self._lanes)
        )
        allowed = None
        if mask is None:
            allowed = decisions.find_mask(observations, actions, decision)
        elif decision and mask is decision.mask:
            allowed = decision.allowed
        if allowed is None and (mask is not None or interface.mask_leaves):
            allowed = interface.read_mask(mask, observations, self._resetting)
        interface.require_mask(allowed)
        return observations, actions, allowed

    def _is_forbidden(self, allowed: np.ndarray, actions: Arrays, step: Step) -> bool:
        fine = self._interface.allows(allowed, actions)
        return not (fine if step.idle is None else fine | step.idle).all()

    def _read_step(
        self,
        reward: Any,
        terminated: Any,
        truncated: Any,
        observations: Arrays,
        following: Arrays | None,
        infos: Infos,
    ) -> Step:
        over = self._read_flags("terminated", terminated)
        done = over | self._read_flags("truncated", truncated)
        endings = {
            lane: Ending(
                None if over[lane] else self._last_observation(lane, observations, following),
                infos.get(lane, {}),
            )
            for lane in np.flatnonzero(done).tolist()
        }
        self._check_judged([ending.info for ending in endings.values()])
        if self._resetting is None:
            return Step(reward, endings)
        # A reward or a flag shows a real step: the user has reset the envs meanwhile.
        return Step(reward, endings, self._resetting & (reward == 0) & ~done)

    def _check_judged(self, infos: list[Any]) -> None:
        """Of episodes that end."""
        needed = self._options.returns == "outcome" and self._options.success_return is None
        if needed and any(SUCCESS not in info for info in infos):
            raise unknown_outcome()

    def _read_flags(self, name: str, flags: Any) -> np.ndarray:
        array = np.asarray(None if isinstance(flags, tuple) else flags)
        shapes = [(), (self._lanes,)]
        if array.dtype.kind not in "fiub" or array.shape not in shapes or (array**2 != array).any():
            raise InputError(
                f"{name} must be True or False for each env, got {reprlib.repr(flags)}. "
                "A next observation is passed by keyword, as next_observation=."
            )
        return np.broadcast_to(array.astype(bool), self._count)

    def _last_observation(self, lane: int, acted_on: Arrays, following: Arrays | None) -> Arrays:
        """What a truncated episode is bootstrapped from. Where its last observation was not
        given, the one before it stands in."""
        if following and self._source and self._mode is AutoresetMode.SAME_STEP:
            # Such an env returns the next episode's first, unless the user has swapped that.
            present = self._source.present_observations()
            firsts = present is not None and self._interface.observations.read(present, self._lanes)
            pairs = zip(firsts or following, following, strict=True)
            if all(np.array_equal(first[lane], given[lane]) for first, given in pairs):
                following = None
        return lane_slice(following or acted_on, lane)

    def _close_episodes(self, step: Step, observations: Arrays) -> None:
        done = np.zeros(self._count, bool)
        done[list(step.endings)] = True
        self.actor.reset(done if step.idle is None else done | step.idle)
        for lane, ending in self._unconfirmed.items():  # A resetting lane shows its last one.
            if ending.next_observation and step.idle is not None and step.idle[lane]:
                ending.next_observation[:] = lane_slice(observations, lane)
        waits = self._mode is AutoresetMode.NEXT_STEP and bool(step.endings)
        self._resetting = done if waits else None
        self._unconfirmed = step.endings if waits and self._next_observations is None else {}
        self._infos = {lane: info for lane, info in self._infos.items() if not done[lane]}
