"""Gathers time steps of parallel lanes and cuts them into `Experience`."""

from collections.abc import Mapping
from itertools import repeat
from typing import Any

import numpy as np

from tfreinforce.envs.results import SUCCESS, Ending, Step, read_rewards
from tfreinforce.errors import InputError
from tfreinforce.rollout.experience import Episode, Experience, joined_masks
from tfreinforce.spaces.interface import Interface
from tfreinforce.spaces.layout import Arrays, lane_slice, stack_leaves

MAX_STEPS = 10_000_000
MAX_BYTES = 4 * 2**30


class RolloutBuffer:
    def __init__(self, interface: Interface, lanes: int) -> None:
        self._interface, self._lanes = interface, lanes
        leaves = interface.observations.leaves + interface.actions.leaves
        step_bytes = 4 * sum(leaf.width for leaf in leaves)  # As the network sees them.
        step_bytes += 16 * interface.mask_size**2 if interface.per_item else 0  # Their attention.
        self._max_steps = min(MAX_STEPS, MAX_BYTES // step_bytes)
        self._max_rows = self._max_steps // lanes
        self._rows: list[tuple[Arrays, Arrays, np.ndarray | None, Step]] = []
        # Of each lane's episode that was open when the last batch was taken:
        self.open_returns = np.zeros(lanes)
        self.open_lengths = np.zeros(lanes, np.int64)
        self._still_open: list[tuple[int, float, int]] = []  # The same, for the batch in hand.

    def __len__(self) -> int:
        return len(self._rows)

    def add(
        self, observations: Arrays, actions: Arrays, mask: np.ndarray | None, step: Step
    ) -> None:
        """Keep one time step. With no observations and actions, only episodes are counted."""
        if observations and len(self._rows) >= self._max_rows:
            self.check_room()
        self._rows.append((observations, actions, mask, step))

    def check_room(self) -> None:
        if len(self._rows) >= self._max_rows:
            raise InputError(
                f"One batch holds at most {self._max_steps:,} steps of these spaces. Call learn() "
                "more often, or train with a horizon or fewer lanes."
            )

    def extend(self, other: RolloutBuffer) -> None:
        """Take its steps, after these."""
        self._rows += other._rows

    def amend(
        self, rewards: np.ndarray, terminated: np.ndarray, time: int = -1, info: Any = None
    ) -> None:
        """Add to a time step's rewards, and end its episodes where `terminated`."""
        observations, actions, mask, step = self._rows[time]
        endings = step.endings | {
            lane: step.endings.get(lane, Ending(None, info or {}))._replace(next_observation=None)
            for lane in np.flatnonzero(terminated).tolist()
        }
        total = read_rewards(step.rewards + rewards, self._lanes)
        total = total if isinstance(step.rewards, np.ndarray) else total.item()
        self._rows[time] = (
            observations,
            actions,
            mask,
            step._replace(rewards=total, endings=endings),
        )

    def open_lanes(self) -> np.ndarray:
        """Which lanes are in the middle of an episode."""
        is_open = self.open_lengths > 0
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
        self.open_returns[is_open] = self.open_lengths[is_open] = 0

    def copy(self, interface: Interface) -> RolloutBuffer:
        twin = RolloutBuffer(interface, self._lanes)
        twin._rows = list(self._rows)
        twin.open_returns[:], twin.open_lengths[:] = self.open_returns, self.open_lengths
        return twin

    def start_over(self, lanes: np.ndarray) -> None:
        """Drop a batch that was begun, and the open episodes of these lanes."""
        self._rows = []
        self.open_returns[lanes] = self.open_lengths[lanes] = 0

    def actions(self) -> list[Arrays]:
        """Those of each time step."""
        return [actions for _, actions, _, _ in self._rows]

    def experience(
        self,
        states: np.ndarray,
        horizon: int | None,
        next_observations: Arrays | None,
        cut: bool = False,
        infos: Mapping[int, Mapping[str, float]] | None = None,
    ) -> Experience:
        """The steps so far. `states` are the recurrent states before the first of them.

        An open episode is bootstrapped from `next_observations`, if given. With a `horizon` it
        goes on in the next batch; without, it counts as ended, `cut` and with the `infos` told.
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
        own, lost_lives = rewards, None
        if steps[0].own_rewards is not None:
            own = np.ravel([step.own_rewards for step in steps])[order]
        if steps[0].lost_lives is not None:
            lost_lives = np.ravel([step.lost_lives for step in steps])[order]

        resumed = time_of[starts] == 0
        totals = np.add.reduceat(own, starts) + resumed * self.open_returns[lane_of[starts]]
        ages = lengths + resumed * self.open_lengths[lane_of[starts]]
        episodes, endings, self._still_open = [], [], []
        segments = (lane_of[ends].tolist(), time_of[ends].tolist(), totals.tolist(), ages.tolist())
        for lane, time, total, age in zip(*segments, strict=True):
            ending = steps[time].endings.get(lane)
            is_open = ending is None
            if ending is None:
                standing = next_observations and lane_slice(next_observations, lane)
                ending = Ending(standing, (infos or {}).get(lane, {}))
            if is_open and horizon:
                self._still_open.append((lane, total, age))
            else:
                episodes.append(Episode(total, age, time, cut and is_open, ending.info, lane))
            endings.append(ending)

        allowed = joined_masks(masks, repeat(lanes))
        following = [e.next_observation for e in endings if e.next_observation is not None]
        empty = [np.empty((0, *x.shape), x.dtype) for x in self._interface.observations.leaves]
        return Experience(
            observations=[leaf.take(order, axis=0) for leaf in stack_leaves(observations)],
            actions=[leaf.take(order, axis=0) for leaf in stack_leaves(actions)],
            masks=None if allowed is None else allowed[order],
            rewards=rewards,
            lengths=lengths,
            states=states[lane_of[starts]] * resumed[:, None],
            successes=np.array([ending.info.get(SUCCESS, np.nan) for ending in endings]),
            continues=np.array([ending.next_observation is not None for ending in endings], bool),
            next_observations=stack_leaves([empty, *following]),
            episodes=sorted(episodes, key=lambda episode: episode.ended_at),
            count=lanes * -(-times // horizon) if horizon else len(lengths),
            lost_lives=lost_lives,
        )

    def clear(self) -> None:
        """Start a new batch after the one that `experience` gave."""
        self._rows = []
        self.open_returns[:] = self.open_lengths[:] = 0
        for lane, total, age in self._still_open:
            self.open_returns[lane], self.open_lengths[lane] = total, age
