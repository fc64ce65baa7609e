"""Training's envs: when they are opened and closed, and which process plays them."""

import warnings
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from tfreinforce.acting.engines import Program
from tfreinforce.config import Options
from tfreinforce.envs.inspection import fingerprint
from tfreinforce.envs.lanes import EnvLanes
from tfreinforce.envs.sources import EnvSource
from tfreinforce.errors import InputError
from tfreinforce.rollout.collector import Collector, share
from tfreinforce.rollout.experience import combine
from tfreinforce.rollout.position import Position
from tfreinforce.spaces.interface import Interface
from tfreinforce.spaces.layout import Arrays
from tfreinforce.workers.pools import LocalPool, Pool, ProcessPool
from tfreinforce.workers.worker import Job, Rollout


class Sampler:
    """Episodes go on from one `train()` to the next. Envs in this process stay open for that;
    those of workers, or of a stored agent, are replayed to `position`."""

    def __init__(self, source: EnvSource, interface: Interface) -> None:
        self.source, self._interface = source, interface
        self.position: Position | None = None  # As of the last update.
        self._local: LocalPool | None = None
        self._pool: Pool | None = None  # While training.
        self._has_run = self._is_open = self._is_loaded = False
        self._may_replay = True  # Whether envs that are opened next go to `position`.
        self._disturbed = False  # Whether the envs have moved since `position`.
        self._lent = False  # Whether evaluation has played the env object since then.
        self._left_as: list[Any] = []  # That object's fingerprint when training last ended.

    @contextmanager
    def running(
        self, options: Options, limit: int, workers: int, ray: str | None
    ) -> Iterator[None]:
        """Within this block, `collect` gives batches."""
        if self._pool:
            raise InputError("This agent is training already: train() cannot be nested.")
        if (workers or ray) and not 1 <= workers <= options.lanes:
            raise InputError(
                f"workers must be from 1 to lanes ({options.lanes}), since they share the lanes, "
                f"got {workers}."
            )
        if self.source.is_game and options.baseline == "group":
            raise InputError('baseline="group" is for one player, and this env has seats.')
        if self._has_run and options.lanes > 1 and self.source.has_changed():
            self.close()
            self.position = None
        self._has_run = True
        total = self.source.lanes or options.lanes
        size = options.group_size_for(total) if options.baseline == "group" else None
        opener = self.source.opener(options.horizon is None, bool(workers), bool(size))
        job = self._job = Job(
            opener,
            self._interface,
            range(total),
            total,
            options.horizon,
            limit,
            options.log_info,
            group_size=size,
            is_game=self.source.is_game,
        )
        self._pool = self._start_workers(job, workers, ray) if workers else self._keep_local(job)
        # The one env that `lanes=1` allows may be wanted elsewhere as soon as training ends.
        stays = not workers and (self.source.given is not None or options.lanes > 1)
        if self._plays_given() and not self._lent:
            self._disturbed |= self._left_as != fingerprint(self.source.given)
        try:
            yield
        except Exception:
            stays = False  # A broken env is of no further use.
            raise
        finally:
            pool, self._pool = self._pool, None
            if not stays:
                self._is_open = False
                self._may_replay = options.lanes > 1 and (bool(workers) or not self.source.given)
                pool.close()
            elif self._plays_given():
                self._left_as = fingerprint(self.source.given)

    def collect(
        self, program: Callable[[], Program], weights: Arrays, seed: int, scoring: bool
    ) -> Rollout:
        """A batch. Call `advance` once it has been learned from. If `scoring`, a game is also
        played against random moves."""
        pool = self._pool
        assert pool is not None
        opening, loading = not self._is_open, not self._is_loaded
        if opening:
            self.position = self.position if self._may_replay else None
            pool.send("open", seed, self.position)
        elif (self._disturbed or self._lent) and not self._job.begins_anew:
            self._restart()
        self._disturbed, self._lent = True, False
        compiled = program() if loading else None  # Made while the workers start.
        if opening and (lost := sum(pool.receive())):
            warnings.warn(
                f"{lost} envs could not be brought back to where they stood, so they begin new "
                "episodes, and the result will differ from an unbroken run's.",
                stacklevel=2,
            )
        self._is_open = True
        if loading:
            pool.send("load", compiled)
            pool.receive()
            self._is_loaded = True
        pool.send("collect", weights, seed, scoring)
        rollouts = pool.receive()
        experience = combine([rollout.experience for rollout in rollouts])
        positions = [rollout.position for rollout in rollouts if rollout.position]
        matches = sorted(
            (x for rollout in rollouts for x in rollout.matches), key=lambda x: x.ended_at
        )
        return Rollout(experience, Position.joined(positions) if positions else None, matches)

    def advance(self, position: Position | None) -> None:
        same_lanes = position and self.position and len(self.position.ages) == len(position.ages)
        self.position = position and position.after(self.position if same_lanes else None)
        self._disturbed = self._lent = False

    def evaluation_source(self) -> EnvSource:
        collector = self._collector()
        if self.source.normalizes_outside and collector and collector.lanes.owned:
            return self.source.with_statistics_of(collector.lanes.owned[0])
        return self.source.stand_in()

    def make_way(self, single: bool) -> None:
        """Before evaluation: an env object is about to be played, or `single` allows one env."""
        if self._plays_given():
            self._lent = True
        elif single and self._pool and self._is_open and self.source.given is None:
            self._pool.send("close")
            self._pool.receive()
            self._is_open = self._may_replay = False

    def env_was_played(self) -> None:
        """The user has played an episode by hand."""
        if self._plays_given():
            self._disturbed, self._lent = True, False

    def between_episodes(self, task: Callable[[], None] | None) -> bool:
        """If training plays the user's one env, have it run `task` when its episode ends.
        False if there is no need to wait."""
        collector = self._collector()
        if not (collector and self._plays_given()) or self.source.lanes or self._job.begins_anew:
            return False
        assert isinstance(collector.lanes, EnvLanes)
        collector.lanes.between_episodes = task
        return True

    def close(self) -> None:
        if self._local and self._collector():
            self._is_open = self._may_replay = False
            self._local.close()

    def _collector(self) -> Collector | None:
        """That of the envs which are open in this process."""
        return self._local.worker.collector if self._local else None

    def _plays_given(self) -> bool:
        return self._collector() is not None and self.source.given is not None

    def _restart(self) -> None:
        """End the open episodes. They were bootstrapped with the last batch, as if truncated."""
        collector = self._collector()
        assert collector is not None
        lanes = collector.lanes
        if self._lent and isinstance(lanes, EnvLanes) and not lanes.ages().any():
            lanes.rewind(lanes.origins())  # None had begun, so they can begin as they would have.
        else:
            collector.restart(np.ones(lanes.count, bool))

    def _keep_local(self, job: Job) -> Pool:
        if self._local is None:
            self._local = LocalPool(job)
            weakref.finalize(self, self._local.close)
        self._local.start(job)
        self._is_loaded = False
        return self._local

    def _start_workers(self, job: Job, workers: int, ray: str | None) -> Pool:
        size = job.group_size or 1
        workers = 1 if self.source.steps_as_one else min(workers, job.total // size)
        counts = (size * share(job.total // size, workers)).tolist()
        jobs = [replace(job, lanes=range(*ends)) for ends in pairwise([0, *accumulate(counts)])]
        if ray is None:
            pool: Pool = ProcessPool(jobs)
        else:
            from tfreinforce.workers.cluster import RayPool

            pool = RayPool(jobs, ray)
        if self._local and self._collector():
            self._local.close()
            self._may_replay = True
        self._is_open = self._is_loaded = False
        return pool
