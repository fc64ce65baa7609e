"""Plays games: against itself, with a segment for each seat, or against an opponent."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tfreinforce.envs.games import RESULTS, Game, Record
from tfreinforce.rollout.collector import Act, Collector
from tfreinforce.rollout.experience import Episode, Experience
from tfreinforce.spaces.interface import Interface
from tfreinforce.spaces.layout import Arrays, Layout, Maybe, lane_slice, stack_leaves
from tfreinforce.spaces.leaves import ChoiceLeaf


class Player(NamedTuple):
    act: Act
    state_size: int = 0


def self_play(
    collector: Collector, act: Act, seed: int, quotas: np.ndarray, limit: int, least: int
) -> Experience:
    """Whole games. Those that end within `least` moves do not count toward a lane's quota."""
    interface, games = collector.lanes.interface, _start(collector, seed, None)
    seated = _seated(games, Player(act, interface.state_size), None)
    played = collector.collect_episodes(seated, quotas, limit, least=least)
    return _by_seat(played, [x for game in games for x in game.records if x.seats], interface)


def matches(
    collector: Collector,
    act: Act,
    opponent: Player | None,
    seed: int,
    quotas: np.ndarray,
    limit: int,
) -> list[Episode]:
    """Whole games, in one seat after another, with `opponent` in the rest; or in all of them."""
    lanes, asked = collector.lanes, collector.lanes.log_info
    games = _start(collector, seed, seed if opponent else None)
    seated = _seated(games, Player(act, lanes.interface.state_size), opponent)
    lanes.log_info = [*asked, *RESULTS] if opponent else asked
    try:
        return collector.collect_episodes(seated, quotas, limit, keep=False).episodes
    finally:
        lanes.log_info = asked


def random_player(actions: Layout, seed: int, lanes: int) -> Player:
    """Any allowed action, with equal chances. Lane i draws from `seed + i`."""
    generators = [np.random.default_rng([seed + lane, 1]) for lane in range(lanes)]

    def act(observations: Arrays, mask: Maybe, state: Maybe) -> Arrays:
        masks = [None] * lanes if mask is None else mask
        return stack_leaves([_draw(actions, *x) for x in zip(generators, masks, strict=True)])

    return Player(act)


def _draw(actions: Layout, generator: np.random.Generator, mask: Maybe) -> Arrays:
    drawn, column = [], 0
    values: Any
    for leaf in actions.leaves:
        if isinstance(leaf, ChoiceLeaf):
            values = []
            for low, count in zip(leaf.low.ravel(), leaf.counts.tolist(), strict=True):
                allowed = 1 if mask is None else mask[column : column + count]
                values.append(low + np.argmax(generator.random(count) + allowed))
                column += count
        else:  # Where a bound is missing, within 2 of the other or 1 of zero.
            low = np.where(leaf.low > -np.inf, leaf.low, np.minimum(leaf.high - 2.0, -1))
            high = np.where(leaf.high < np.inf, leaf.high, np.maximum(low + 2.0, 1))
            is_whole = leaf.native.kind != "f"
            values = generator.uniform(low, high + float(is_whole))
            values = np.floor(values) if is_whole else values
        drawn.append(np.reshape(values, (1, *leaf.shape)).astype(leaf.dtype))
    return drawn


def _start(collector: Collector, seed: int, first_seat: int | None) -> list[Game]:
    games: Any = [env.unwrapped for env in collector.lanes.envs]
    for lane, game in enumerate(games):
        game.records, game.own_seat = [], None if first_seat is None else first_seat + lane
    collector.restart(np.ones(len(games), bool), seed)
    return list(games)


def _seated(games: Sequence[Game], own: Player, opponent: Player | None) -> Act:
    """Each seat has a recurrent state of its own, in place of its lane's."""

    def play(player: Player, turns: np.ndarray, observations: Arrays, mask: Maybe) -> Arrays:
        if not player.state_size:
            return player.act(observations, mask, None)
        zeros, places = np.zeros(player.state_size, np.float32), np.flatnonzero(turns).tolist()
        states = np.tile(zeros, (len(games), 1))
        for lane in places:
            states[lane] = games[lane].records[-1].states.get(games[lane].seat, zeros)
        *actions, states = player.act(observations, mask, states)
        for lane in places:
            games[lane].records[-1].states[games[lane].seat] = states[lane]
        return actions

    def act(observations: Arrays, mask: Maybe, state: Maybe) -> Arrays:
        turns = np.array([game.is_own_turn() for game in games])
        actions = play(own, turns, observations, mask)
        if opponent:
            pairs = zip(actions, play(opponent, ~turns, observations, mask), strict=True)
            actions = [np.where(turns, mine.T, theirs.T).T for mine, theirs in pairs]
        return actions if state is None else [*actions, state]

    return act


def _by_seat(played: Experience, records: Sequence[Record], interface: Interface) -> Experience:
    """`played` has a segment for each of these games. Its episodes stay the games."""
    order, lengths, following, first = [], [], [], 0
    for record in records:
        moves: dict[Any, list[int]] = {}
        for move, seat in enumerate(record.seats, first):
            moves.setdefault(seat, []).append(move)
        for seat, own in moves.items():
            order += own
            lengths.append(len(own))
            if seat not in record.ends:  # It was cut, and its last observation stands in.
                following.append(lane_slice(played.observations, own[-1]))
            else:
                last = record.ends[seat]
                following.append([] if last is None else interface.observations.read(last))
        first += len(record.seats)
    none = [leaf[:0] for leaf in played.observations]
    return replace(
        played,
        observations=[leaf[order] for leaf in played.observations],
        actions=[leaf[order] for leaf in played.actions],
        masks=None if played.masks is None else played.masks[order],
        rewards=np.concatenate([record.rewards for record in records])[order],
        lengths=np.array(lengths),
        states=np.zeros((len(lengths), interface.state_size), np.float32),
        successes=np.full(len(lengths), np.nan),
        continues=np.array(list(map(bool, following))),
        next_observations=stack_leaves([none, *filter(None, following)]),
        count=len(lengths),
    )
