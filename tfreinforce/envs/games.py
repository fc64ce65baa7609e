"""A PettingZoo env as a Gymnasium env, whose steps are the moves of all its seats in turn."""

import copy
import sys
from collections.abc import Generator, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import gymnasium as gym

from tfreinforce.envs.results import read_rewards, unpacked
from tfreinforce.errors import InputError

RESULTS = ("wins", "draws", "losses")
Turns = Generator[tuple[Hashable, Any, Any], Any]  # Seat, observation and info; the action.


class GameLike(Protocol):
    """A PettingZoo env, for type checkers."""

    possible_agents: Any


@dataclass
class Record:
    """One game."""

    totals: dict[Hashable, float]  # By seat, as are the last four.
    seats: list[Hashable] = field(default_factory=list)  # Of each move.
    rewards: list[float] = field(default_factory=list)  # What came before that seat's next move.
    last_moves: dict[Hashable, int] = field(default_factory=dict)
    ends: dict[Hashable, Any] = field(default_factory=dict)  # If truncated, the last observation.
    infos: dict[Hashable, Any] = field(default_factory=dict)
    states: dict[Hashable, Any] = field(default_factory=dict)  # A recurrent player's.

    def add(self, seat: Hashable, reward: Any, terminated: Any, truncated: Any, seen: Any) -> None:
        if reward := reward if type(reward) is int else read_rewards(reward, 1).item():
            self.totals[seat] += reward
            if seat in self.last_moves:
                self.rewards[self.last_moves[seat]] += reward
        if terminated or truncated:
            self.ends[seat] = None if terminated else copy.deepcopy(seen)


class Game(gym.Env):
    """An observation is that of `seat`, which moves next. A reward is the mean over the seats,
    or that of `own_seat` if there is one, which moves round the table from game to game."""

    def __init__(self, game: Any) -> None:
        self.game, self.seats = game, list(getattr(game, "possible_agents", ()))
        if not self.seats:
            raise InputError("A PettingZoo env must list its seats in possible_agents.")
        self.observation_space = self._shared("observation_space")
        self.action_space = self._shared("action_space")
        self.metadata = dict(getattr(game, "metadata", {}))
        self.render_mode = getattr(game, "render_mode", None)
        self.records: list[Record] = []  # For whoever plays it to empty.
        self.own_seat: int | None = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        if self.own_seat is not None:
            self.own_seat = (self.own_seat + 1) % len(self.seats)
        self.records.append(Record(dict.fromkeys(self.seats, 0.0)))
        is_parallel = isinstance(self.game, sys.modules["pettingzoo"].ParallelEnv)
        self._turns, self._paid = (self._together if is_parallel else self._in_turn)(seed), 0.0
        self.seat, self._seen, info = next(self._turns)
        return self._seen, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Any]:
        record, over = self.records[-1], False
        record.last_moves[self.seat] = len(record.seats)
        record.seats.append(self.seat)
        record.rewards.append(0.0)
        try:
            self.seat, self._seen, info = self._turns.send(action)
        except StopIteration:
            over, info = True, self._result(record)
        total = sum(record.totals.values()) / len(self.seats)
        total = total if self.own_seat is None else record.totals[self.seats[self.own_seat]]
        reward, self._paid = total - self._paid, total
        return self._seen, reward, over, False, info

    def is_own_turn(self) -> bool:
        return self.own_seat is None or self.seat == self.seats[self.own_seat]

    def render(self) -> Any:
        return self.game.render()

    def close(self) -> None:
        self.game.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_turns": None}  # A generator cannot be sent to a worker.

    def _in_turn(self, seed: int | None) -> Turns:
        game, record = self.game, self.records[-1]
        game.reset(seed=seed)
        while game.agents and not record.ends.keys() >= set(game.agents):
            seat = game.agent_selection
            seen, reward, terminated, truncated, record.infos[seat] = game.last()
            record.add(seat, reward, terminated, truncated, seen)
            game.step(None if seat in record.ends else (yield seat, seen, record.infos[seat]))

    def _together(self, seed: int | None) -> Turns:
        game, record = self.game, self.records[-1]
        seen, infos = unpacked("reset", game.reset(seed=seed), 2)
        while playing := [seat for seat in game.agents if seat not in record.ends]:
            actions = {}
            for seat in playing:
                actions[seat] = yield seat, seen[seat], infos.get(seat, {})
            seen, *results, infos = unpacked("step", game.step(actions), 5)
            record.infos |= infos
            for seat in self.seats:
                reward, terminated, truncated = (each.get(seat, 0) for each in results)
                record.add(seat, reward, terminated, truncated, seen.get(seat))

    def _result(self, record: Record) -> dict[str, Any]:
        """A seat wins if it has earned more than any other."""
        others = dict(record.totals)
        own = others.pop(seat := self.seats[self.own_seat or 0])
        best, info = max(others.values(), default=own), record.infos.get(seat)
        result = dict(zip(RESULTS, (own > best, own == best, own < best), strict=True))
        return {**(info if isinstance(info, Mapping) else {}), **result}

    def _shared(self, name: str) -> gym.Space:
        first, *others = map(getattr(self.game, name), self.seats)
        for seat, space in zip(self.seats[1:], others, strict=True):
            if space != first:
                raise InputError(
                    f"One policy plays every seat, but the {name} of {self.seats[0]!r} is {first}, "
                    f"and that of {seat!r} is {space}. Make an agent for each kind of seat from "
                    "its spaces, and play them in a loop of your own, with key=."
                )
        return first


def as_env(env: Any) -> Any:
    """A PettingZoo env as a `Game`, and anything else as it is."""
    zoo = sys.modules.get("pettingzoo")
    return Game(env) if zoo and isinstance(env, zoo.AECEnv | zoo.ParallelEnv) else env
