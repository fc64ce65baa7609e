"""Gathers time steps of parallel lanes and cuts them into `Experience`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tfreinforce.errors import InputError
from tfreinforce.rollout.experience import Episode, Experience, stack_leaves
from tfreinforce.spaces.interface import Interface
from tfreinforce.spaces.layout import Arrays
from tfreinforce.spaces.leaves import FLOAT32_MAX

MAX_STEPS = 10_000_000
MAX_BYTES = 4 * 2**30


class Ending(NamedTuple):
    """How a lane's episode stopped."""

    next_observation: Arrays | None  # Given only if rewards would have followed.
    success: bool | None = None


class Step(NamedTuple):
    """What one action in each lane led to."""

    rewards: Any  # [lanes], or a number for one lane
    endings: Mapping[int, Ending]  # By lane.
    idle: np.ndarray | None = None  # [lanes]: no real step was taken, so nothing is learned


class RolloutBuffer:
    def __init__(self, interface: Interface, lanes: int) -> None:
        self._interface, self._lanes = interface, lanes
        leaves = interface.observations.leaves + interface.actions.leaves
        step_bytes = 4 * sum(leaf.width for leaf in leaves)  # As the network sees them.
        self._max_steps = min(MAX_STEPS, MAX_BYTES // step_bytes)
        self._rows: list[tuple[Arrays, Arrays, np.ndarray | None, Step]] = []
        # Of each lane's episode that was open when the last batch was taken:
        self._earlier_reward = np.zeros(lanes)
        self._earlier_length = np.zeros(lanes, np.int64)
        self._still_open: list[tuple[int, float, int]] = []  # The same, for the batch in hand.

    def __len__(self) -> int:
        return len(self._rows)

    def add(
        self, observations: Arrays, actions: Arrays, mask: np.ndarray | None, step: Step
    ) -> None:
        """Keep one time step. With no observations and actions, only episodes are counted."""
        if observations and (len(self._rows) + 1) * self._lanes > self._max_steps:
            raise InputError(
                f"One batch holds at most {self._max_steps:,} steps of these spaces. Call learn() "
                "more often, or train with a horizon or fewer lanes."
            )
        self._rows.append((observations, actions, mask, step))

    def open_lanes(self) -> np.ndarray:
        """Which lanes are in the middle of an episode."""
        is_open = self._earlier_length > 0
        for _, _, _, step in self._rows[-2:]:  # An idle step changes nothing.
            is_open |= True if step.idle is None else ~step.idle
            is_open[list(step.endings)] = False
        return is_open

    def drop_open_episodes(self) -> None:
        is_open = np.ones(self._lanes, bool)
        for time in reversed(range(len(self._rows))):
            observations, actions, mask, step = self._rows[time]
            is_open[list(step.endings)] = False
            idle = is_open.copy() if step.idle is None else is_open | step.idle
            if idle.all():
                del self._rows[time]
            else:
                self._rows[time] = (observations, actions, mask, step._replace(idle=idle))
        self._earlier_reward[is_open] = self._earlier_length[is_open] = 0

    def peek(
        self,
        states: np.ndarray,
        horizon: int | None,
        next_observations: Arrays | None,
        cut: bool = False,
        successes: Mapping[int, bool] | None = None,
    ) -> Experience:
        """The steps so far. `states` are the recurrent states before the first of them.

        An open episode is bootstrapped from `next_observations`, if given. With a `horizon` it
        goes on in the next batch; without, it counts as ended, `cut` and with `successes` as told.
        """
        observations, actions, masks, steps = zip(*self._rows, strict=True)
        times, lanes = len(steps), self._lanes
        real, last = np.ones((lanes, times), bool), np.zeros((lanes, times), bool)
        for time, step in enumerate(steps):
            if step.idle is not None:
                real[:, time] = ~step.idle
            for lane in step.endings:
                last[lane, time] = True
        last[:, -1] = True
        lane_of, time_of = np.nonzero(real)  # Lane after lane, each in order of time.
        order = time_of * lanes + lane_of
        ends = np.flatnonzero(last[real])
        lengths = np.diff(ends, prepend=-1)
        starts = ends - lengths + 1
        rewards = read_rewards([step.rewards for step in steps], times * lanes)[order]

        resumed = time_of[starts] == 0
        totals = np.add.reduceat(rewards, starts) + resumed * self._earlier_reward[lane_of[starts]]
        ages = lengths + resumed * self._earlier_length[lane_of[starts]]
        episodes, endings, self._still_open = [], [], []
        segments = (lane_of[ends].tolist(), time_of[ends].tolist(), totals.tolist(), ages.tolist())
        for lane, time, total, age in zip(*segments, strict=True):
            ending = steps[time].endings.get(lane)
            if ending is None and horizon:
                self._still_open.append((lane, total, age))
            else:
                episodes.append(Episode(total, age, time, cut and ending is None))
            if ending is None:
                standing = next_observations and lane_slice(next_observations, lane)
                ending = Ending(standing, (successes or {}).get(lane))
            endings.append(ending)

        following = [e.next_observation for e in endings if e.next_observation is not None]
        empty = [np.empty((0, *x.shape), x.dtype) for x in self._interface.observations.leaves]
        return Experience(
            observations=[leaf.take(order, axis=0) for leaf in stack_leaves(observations)],
            actions=[leaf.take(order, axis=0) for leaf in stack_leaves(actions)],
            masks=self._stack_masks(masks, order),
            rewards=rewards,
            lengths=lengths,
            states=states[lane_of[starts]] * resumed[:, None],
            successes=np.array([ending.success for ending in endings], float),
            continues=np.array([ending.next_observation is not None for ending in endings], bool),
            next_observations=stack_leaves([empty, *following]),
            episodes=sorted(episodes, key=lambda episode: episode.ended_at),
            count=lanes * -(-times // horizon) if horizon else len(lengths),
        )

    def clear(self) -> None:
        """Start a new batch after the one that `peek` gave."""
        self._rows = []
        self._earlier_reward[:] = self._earlier_length[:] = 0
        for lane, total, age in self._still_open:
            self._earlier_reward[lane], self._earlier_length[lane] = total, age

    def _stack_masks(
        self, masks: tuple[np.ndarray | None, ...], order: np.ndarray
    ) -> np.ndarray | None:
        if all(mask is None for mask in masks):
            return None
        everything = np.ones((self._lanes, self._interface.mask_size), bool)
        return np.concatenate([everything if mask is None else mask for mask in masks])[order]


def lane_slice(arrays: Arrays, lane: int) -> Arrays:
    return [array[lane : lane + 1] for array in arrays]


def read_rewards(rewards: Any, count: int) -> np.ndarray:
    """`count` checked rewards as a new float64 vector."""
    try:
        array = np.array(rewards)
    except ValueError:  # Ragged.
        array = np.array(None)
    if array.dtype.kind not in "fiub" or array.size != count:
        raise InputError(f"reward must be one number per env, got {rewards!s:.80}.")
    array = array.astype(np.float64).ravel()
    fine = np.abs(array) <= FLOAT32_MAX
    if not fine.all():
        raise InputError(f"reward must be finite and within float32's range: {array[~fine][0]}.")
    return array
