"""The one stepping loop, for training, workers, evaluation and play."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from tfreinforce.acting.actor import Actor
from tfreinforce.acting.engines import Program, ProgramEngine
from tfreinforce.acting.noise import derive_seed
from tfreinforce.envs.description import describe
from tfreinforce.envs.lanes import Lanes
from tfreinforce.envs.sources import EnvSource
from tfreinforce.errors import ReinforceError, TrainingError
from tfreinforce.rollout.buffer import RolloutBuffer
from tfreinforce.rollout.experience import Episode, Experience
from tfreinforce.spaces.interface import Interface
from tfreinforce.spaces.layout import Arrays


class Collector:
    """Plays lanes with an actor. With `keep` off it records episodes, but not their steps."""

    def __init__(self, lanes: Lanes, actor: Actor, deterministic: bool = False) -> None:
        self.lanes, self._actor, self._deterministic = lanes, actor, deterministic
        self._buffer = RolloutBuffer(actor.interface, lanes.count)

    def play_windows(self, count: int, horizon: int) -> Experience:
        """At least `count` windows of `horizon` steps. Episodes go on in the next call."""
        return self._play(horizon * -(-count // self.lanes.count), horizon, None, keep=True)

    def play_episodes(self, quotas: np.ndarray, limit: int, keep: bool = True) -> Experience:
        """Each lane's quota of whole episodes, fixed so that short ones are not favoured.

        If one lasts `limit` steps, all that are open are cut, and play ends there.
        """
        experience = self._play(limit, None, quotas.copy(), keep)
        self._actor.reset()
        return experience

    def finish_episodes(self, limit: int) -> list[Episode]:
        """Play the open episodes to their ends."""
        is_open = self._buffer.open_lanes()
        return self.play_episodes(is_open * 1, limit, keep=False).episodes if is_open.any() else []

    def _play(
        self, limit: int, horizon: int | None, quotas: np.ndarray | None, keep: bool
    ) -> Experience:
        lanes, actor, recorder = self.lanes, self._actor, self._buffer
        states = actor.state(lanes.count)
        idle = None if quotas is None or quotas.all() else quotas == 0
        started = np.zeros(lanes.count, np.int64)
        time, deadline, played = 0, limit, False
        with blaming_the_env():
            while time < deadline or not played:
                observations, mask = lanes.observations, lanes.mask
                actions = actor.act(observations, mask, self._deterministic)
                step = lanes.step(actions, idle)
                if keep:
                    recorder.add(observations, actions, mask, step)
                else:
                    recorder.add([], [], None, step)
                time += 1
                played = played or step.idle is None or not step.idle.all()
                if states.size:
                    actor.reset(list(step.endings))
                    actor.reset([] if step.idle is None else step.idle)
                if quotas is not None and step.endings:
                    ended = list(step.endings)
                    quotas[ended] -= 1
                    started[ended] = time
                    if not quotas.any():
                        break
                    idle = None if quotas.all() else quotas == 0
                    deadline = limit + started[quotas > 0].min()
        experience = recorder.peek(states, horizon, lanes.observations, cut=True)
        recorder.clear()
        return experience


@dataclass(frozen=True)
class Job:
    """What a collector is to play."""

    source: EnvSource
    interface: Interface
    count: int  # Episodes or windows per batch.
    horizon: int | None
    limit: int  # The step at which an episode is cut.
    index: int = 0  # Which worker this is.


class RolloutWorker:
    """A job's envs and actor. Workers and Ray actors are this object in another process."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._lanes: Lanes | None = None

    def restart(self, seed: int) -> None:
        """New envs and noise, so that all that follows depends on `seed` and the weights alone."""
        job = self._job
        self.close()
        self._seed = derive_seed(seed, job.index)
        with blaming_the_env():
            self._lanes = job.source.open(job.count, job.interface, self._seed)
        self._player: Collector | None = None

    def load(self, program: Program, needs_mask: bool) -> None:
        self._engine = ProgramEngine(program, self._job.interface)
        self._needs_mask = needs_mask

    def collect(self, weights: Arrays) -> Experience:
        job, lanes = self._job, self._lanes
        assert lanes is not None, "restart() comes first"
        self._engine.set_weights(weights)
        if self._player is None:
            noise_seed = derive_seed(self._seed, "noise")
            actor = Actor(self._engine, job.interface, noise_seed, self._needs_mask)
            self._player = Collector(lanes, actor)
        elif job.horizon is None:
            with blaming_the_env():
                lanes.reset()
        count = lanes.count if job.source.lanes else job.count
        if job.horizon:
            return self._player.play_windows(count, job.horizon)
        return self._player.play_episodes(share(count, lanes.count), job.limit)

    def finish_episodes(self) -> list[Episode]:
        return self._player.finish_episodes(self._job.limit) if self._player else []

    def close(self) -> None:
        lanes, self._lanes = self._lanes, None
        if lanes:
            lanes.close()


def share(total: int, parts: int) -> np.ndarray:
    """`total` split as evenly as whole numbers allow."""
    return (total + np.arange(parts)[::-1]) // parts


@contextmanager
def blaming_the_env() -> Iterator[None]:
    try:
        yield
    except ReinforceError:
        raise
    except Exception as error:
        raise TrainingError(f"The env raised {describe(error)}") from error
