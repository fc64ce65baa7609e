"""A share of training's lanes, with its own engine. Every kind of pool runs this one class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tfreinforce.acting.engines import Engine, Program, ProgramEngine
from tfreinforce.acting.noise import Noise, derive_seed
from tfreinforce.envs.lanes import EnvLanes
from tfreinforce.envs.sources import Opener
from tfreinforce.envs.vector_lanes import ArrayLanes
from tfreinforce.rollout.collector import Collector, share
from tfreinforce.rollout.experience import Episode, Experience
from tfreinforce.rollout.games import matches, random_player, self_play
from tfreinforce.rollout.position import Position
from tfreinforce.spaces.interface import Interface
from tfreinforce.spaces.layout import Arrays, Maybe, stack_leaves

BLOCK_LANES = 16


@dataclass(frozen=True)
class Job:
    """What a worker is to play. Nothing that a lane does depends on which worker has it."""

    opener: Opener
    interface: Interface
    lanes: range  # This worker's, of `total`.
    total: int  # Episodes or windows in a whole batch.
    horizon: int | None
    limit: int  # The step at which an episode is cut.
    log_info: tuple[str, ...]
    group_size: int | None = None  # Episodes from each start. `lanes` are whole groups.
    is_game: bool = False

    @property
    def begins_anew(self) -> bool:
        """Whether each batch starts from seeds of its own, so that no episode is ever left open."""
        return bool(self.group_size or self.is_game)


class Rollout(NamedTuple):
    experience: Experience
    position: Position | None  # None if the next batch does not depend on it.
    matches: Sequence[Episode] = ()  # A game's, against random play.


class RolloutWorker:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.collector: Collector | None = None

    def open(self, seed: int, position: Position | None) -> int:
        """Open the envs, at `position` or else from `seed`. Returns how many lanes could not be
        brought to that position."""
        job = self.job
        self.close()
        origin = position.origins[0] if position else None
        lanes = job.opener(job.interface, len(job.lanes), (origin or {}).get("seed", seed))
        self.collector = Collector(lanes)
        # An env object has as many lanes as it has, whatever the batch's size.
        self._lanes = job.lanes if lanes.count == len(job.lanes) else range(lanes.count)
        self._total = job.total if lanes.count == len(job.lanes) else lanes.count
        if job.begins_anew:
            return 0
        if position and len(position.ages) == self._total:
            return self.collector.restore(position.of_lanes(self._lanes), seed + self._lanes.start)
        lanes.reset(seed + self._lanes.start)
        return 0

    def load(self, program: Program) -> None:
        self._engine = ProgramEngine(program, self.job.interface)

    def collect(self, weights: Arrays, seed: int, scoring: bool) -> Rollout:
        job, collector = self.job, self.collector
        assert collector is not None, "open() comes first"
        lanes, rows = collector.lanes, slice(self._lanes.start, self._lanes.stop)
        lanes.log_info = job.log_info
        self._engine.set_weights(weights)
        engine: Engine = self._engine
        if isinstance(lanes, EnvLanes) and not len(self._lanes) == self._total <= BLOCK_LANES:
            engine = BlockEngine(engine, self._lanes, self._total)
        noise = Noise(
            job.interface.is_gumbel, derive_seed(seed, "noise"), self._total * (job.horizon or 0)
        )
        count = len(job.lanes) if lanes.count == 1 else lanes.count

        def act(observations: Arrays, mask: Maybe, state: Maybe) -> Arrays:
            return engine.run(observations, noise.take(self._total)[rows], mask, state)

        def greedy(observations: Arrays, mask: Maybe, state: Maybe) -> Arrays:
            return engine.run(observations, None, mask, state)

        if job.is_game:
            seed, quotas = seed + self._lanes.start, share(count, lanes.count)
            least = (job.horizon or 0) * quotas.max()
            quotas = np.sign(quotas) if least else quotas
            experience = self_play(collector, act, seed, quotas, job.limit, least)
            if not scoring:
                return Rollout(experience, None)
            opponent = random_player(job.interface.actions, seed, lanes.count)
            quotas = share(count, lanes.count)
            played = matches(collector, greedy, opponent, seed, quotas, job.limit)
            return Rollout(experience, None, played)
        if size := job.group_size:
            seeds = [seed + (self._lanes.start + lane) // size for lane in range(count)]
            experience = collector.collect_from(act, seeds, job.limit)
            return Rollout(replace(experience, group_size=size), None)
        if job.horizon:
            experience = collector.collect_windows(act, count, job.horizon)
        else:
            if (unfinished := lanes.ages() > 0).any() or isinstance(lanes, ArrayLanes):
                collector.restart(unfinished)
            experience = collector.collect_episodes(act, share(count, lanes.count), job.limit)
        return Rollout(experience, collector.position())

    def close(self) -> None:
        collector, self.collector = self.collector, None
        if collector:
            collector.lanes.close()


class BlockEngine:
    """A matrix product's rounding depends on the batch's size. So a lane always gets the same
    row of a batch of the same size, and the rows of other workers' lanes are filled up."""

    def __init__(self, engine: Engine, lanes: range, total: int) -> None:
        self._engine, size = engine, min(total, BLOCK_LANES)
        starts = range(lanes.start - lanes.start % size, lanes.stop, size)
        rows = [np.arange(start, start + size) - lanes.start for start in starts]
        self._blocks = [block.clip(0, len(lanes) - 1) for block in rows]
        self._own = slice(lanes.start % size, lanes.start % size + len(lanes))

    def run(self, observations: Arrays, noise: Maybe, mask: Maybe, state: Maybe) -> Arrays:
        outputs = [
            self._engine.run(
                [leaf.take(rows, 0) for leaf in observations],
                noise if noise is None else noise.take(rows, 0),
                mask if mask is None else mask.take(rows, 0),
                state if state is None else state.take(rows, 0),
            )
            for rows in self._blocks
        ]
        joined = outputs[0] if len(outputs) == 1 else stack_leaves(outputs)
        return [leaf[self._own] for leaf in joined]
