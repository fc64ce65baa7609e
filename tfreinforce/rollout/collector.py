"""The one stepping loop, for training, workers, evaluation and play."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from tfreinforce.envs.lanes import Lanes
from tfreinforce.errors import InputError, ReinforceError
from tfreinforce.rollout.buffer import RolloutBuffer
from tfreinforce.rollout.experience import Experience, combine
from tfreinforce.rollout.position import Position
from tfreinforce.spaces.layout import Arrays, Maybe

# From observations, mask and recurrent state to the action's leaves, then any next state.
Act = Callable[[Arrays, Maybe, Maybe], Arrays]


class Collector:
    """Plays lanes, and keeps their episodes open from one call to the next."""

    def __init__(self, lanes: Lanes) -> None:
        self.lanes = lanes
        self._buffer = RolloutBuffer(lanes.interface, lanes.count)
        self._states = np.zeros((lanes.count, lanes.interface.state_size), np.float32)
        self._actions: list[Arrays] = []  # Of the last windows.

    def collect_windows(self, act: Act, count: int, horizon: int) -> Experience:
        """At least `count` windows of `horizon` steps."""
        return self._collect(act, horizon * -(-count // self.lanes.count), horizon, None, True)

    def collect_episodes(
        self, act: Act, quotas: np.ndarray, limit: int, keep: bool = True, least: int = 0
    ) -> Experience:
        """Each lane's quota of whole episodes, fixed so that short ones are not favoured.

        If one lasts `limit` steps, all that are open are cut, and play ends there. With `keep`
        off, episodes are recorded, but not their steps, and the lanes must then be restarted.
        An episode that ends within `least` steps is on top of the quota.
        """
        experience = self._collect(act, limit, None, quotas.copy(), keep, least)
        self._states[:] = 0
        return experience

    def collect_from(
        self, act: Act, seeds: Sequence[int], limit: int, keep: bool = True
    ) -> Experience:
        """One episode from each seed, in that order. Equal seeds must be neighbours."""
        lanes, rounds, earlier = self.lanes, [], None
        for first in range(0, len(seeds), lanes.count):
            own = seeds[first : first + lanes.count]
            lanes.begin(own)
            self._buffer.start_over(np.ones(lanes.count, bool))
            earlier = _check_starts(own, [*lanes.observations, lanes.mask], earlier)
            quotas = (np.arange(lanes.count) < len(own)).astype(int)
            played = self.collect_episodes(act, quotas, limit, keep)
            played.episodes = [
                episode._replace(ended_at=0)
                for episode in sorted(played.episodes, key=attrgetter("lane"))
            ]
            rounds.append(played)
        return combine(rounds)

    def restart(self, lanes: np.ndarray, seed: int | None = None) -> None:
        """Drop the open episodes where `lanes` is True, and begin others."""
        self.lanes.reset(seed, np.flatnonzero(lanes).tolist())
        lanes = lanes | (self.lanes.ages() == 0)  # A vector env resets them all.
        self._buffer.start_over(lanes)
        self._states[lanes] = 0

    def position(self) -> Position:
        """Where the lanes stand, with the actions of the last windows alone."""
        lanes, buffer = self.lanes, self._buffer
        actions = [np.stack(leaf, axis=1) for leaf in zip(*self._actions, strict=True)]
        return Position(
            lanes.origins(),
            lanes.ages(),
            lanes.observations,
            self._states.copy(),
            buffer.open_returns.copy(),
            buffer.open_lengths.copy(),
            [actions] if actions else [],
        )

    def restore(self, position: Position, seed: int) -> int:
        """Replay each lane to that position. Those that come out elsewhere begin a new episode
        from `seed`, and their number is returned."""
        lanes = self.lanes
        lost = np.array([origin is None for origin in position.origins])
        ages, actions = np.where(lost, 0, position.ages), position.replay_actions()
        try:
            lanes.rewind(position.origins)
            for before in range(ages.max(), 0, -1):
                lanes.step([leaf[:, -before] for leaf in actions], ages < before)
            lost |= lanes.ages() != ages
            for seen, expected in zip(lanes.observations, position.observations, strict=True):
                lost |= (seen != expected).reshape(lanes.count, -1).any(axis=1)
        except ReinforceError, ValueError, TypeError, KeyError:  # It is not as it was.
            lost[:] = True
        self._states[:] = position.states
        self._buffer.open_returns[:] = position.returns
        self._buffer.open_lengths[:] = position.lengths
        if lost.any():
            self.restart(lost, seed)
        return int(lost.sum())

    def _collect(
        self, act: Act, limit: int, horizon: int | None, quotas: Maybe, keep: bool, least: int = 0
    ) -> Experience:
        lanes, buffer = self.lanes, self._buffer
        first_states, recurrent = self._states.copy(), bool(self._states.size)
        idle = None if quotas is None or quotas.all() else quotas == 0
        started = np.zeros(lanes.count, np.int64)
        time, deadline, played = 0, limit, False
        lanes.is_last_episode = not keep and quotas is not None and quotas.sum() == 1
        while time < deadline or not played:
            observations, mask = lanes.observations, lanes.mask
            lanes.interface.require_mask(mask)
            actions = act(observations, mask, self._states if recurrent else None)
            if recurrent:
                self._states = actions.pop()
            step = lanes.step(actions, idle)
            if keep:
                buffer.add(observations, actions, mask, step)
            else:
                buffer.add([], [], None, step)
            time += 1
            played = played or step.idle is None or not step.idle.all()
            if recurrent:
                self._states[list(step.endings)] = 0
                self._states[[] if step.idle is None else step.idle] = 0
            if quotas is not None and step.endings:
                ended = list(step.endings)
                quotas[ended] -= time >= least
                started[ended] = time
                if not quotas.any():
                    break
                lanes.is_last_episode = not keep and quotas.sum() == 1
                idle = None if quotas.all() else quotas == 0
                deadline = limit + int(started[quotas > 0].min())
        experience = buffer.experience(first_states, horizon, lanes.observations, cut=True)
        self._actions = buffer.actions() if horizon else []
        buffer.clear()
        return experience


def _check_starts(seeds: Sequence[int], shown: list[Maybe], earlier: Any) -> Any:
    """`earlier` is what this returned for the round before: its last seed and start."""
    for lane, seed in enumerate(seeds):
        start = [array[lane].tobytes() for array in shown if array is not None]
        if earlier and earlier[0] == seed and earlier[1] != start:
            raise InputError(
                "The env gave two different starts for the same reset(seed=), so its episodes "
                "cannot be compared. Call super().reset(seed=seed), and draw from self.np_random."
            )
        earlier = seed, start
    return earlier


def share(total: int, parts: int) -> np.ndarray:
    """`total` split as evenly as whole numbers allow."""
    return (total + np.arange(parts)[::-1]) // parts
