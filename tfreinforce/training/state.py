"""Everything that an agent is, without its public face."""

import dataclasses
import math
import secrets
import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from gymnasium import spaces

from tfreinforce.acting.actor import Actor
from tfreinforce.acting.engines import Program, ProgramEngine
from tfreinforce.acting.noise import derive_seed
from tfreinforce.config import Options, StopRules
from tfreinforce.envs.description import EnvDescription, trusted
from tfreinforce.envs.sources import EnvSource
from tfreinforce.errors import InputError
from tfreinforce.learning.learner import Learner, UpdateStats
from tfreinforce.model.compiling import compile_policy
from tfreinforce.rollout.experience import Episode, Experience
from tfreinforce.spaces.layout import Arrays, Maybe
from tfreinforce.training.evaluation import Evaluation, evaluate

WINDOW = 100  # Episodes in the mean that says whether a task is solved.
AVERAGED_UPDATES = 40


@dataclass
class Scores:
    episodes: int = 0
    seconds: float = 0.0  # Spent in train().
    recent: list[float] = field(default_factory=list)  # The last episodes' returns.
    best_return: float | None = None  # The highest `mean_return` so far, and when it was.
    best_steps: int = 0

    def add(self, episodes: list[Episode]) -> None:
        self.episodes += len(episodes)
        self.recent += [episode.total_reward for episode in episodes]
        del self.recent[:-WINDOW]

    @property
    def mean_return(self) -> float:
        return math.fsum(self.recent) / len(self.recent) if self.recent else math.nan

    def has_fallen(self) -> bool:
        """Whether the mean is more than its standard error below its best."""
        if self.best_return is None:
            return False
        error = statistics.pstdev(self.recent) / math.sqrt(len(self.recent))
        return self.mean_return < self.best_return - error

    def reached(self, target: float | None) -> bool:
        return target is not None and len(self.recent) == WINDOW and self.mean_return >= target


class LiveEngine:
    """The fast path, compiled on first use and always on the learner's present weights."""

    def __init__(self, learner: Learner) -> None:
        self._policy, self._watch = learner.policy, learner.weights
        self._given: Arrays = []

    @cached_property
    def program(self) -> Program:
        return compile_policy(self._policy, self._watch.get())

    @cached_property
    def _engine(self) -> ProgramEngine:
        return ProgramEngine(self.program, self._policy.interface)

    def run(self, observations: Arrays, noise: Maybe, mask: Maybe, state: Maybe) -> Arrays:
        if self._watch.copy is not self._given:
            self._engine.set_weights(self._watch.get())
            self._given = self._watch.get()
        return self._engine.run(observations, noise, mask, state)


class AgentState:
    def __init__(
        self, observation_space: spaces.Space, action_space: spaces.Space, options: Options
    ) -> None:
        if options.seed is None:
            options = dataclasses.replace(options, seed=secrets.randbits(31))
        self.learner = Learner(observation_space, action_space, options)
        self.options, self.seed = options, self.learner.seed
        self.interface = self.learner.policy.interface
        self.score = Scores()
        # Other weights worth exporting: "best", which played at `score.best_steps`, and
        # "average", of recent updates, which is free of the last steps' noise.
        self.snapshots: dict[str, Arrays] = {}
        self.engine = LiveEngine(self.learner)
        self.actor = Actor(self.engine, self.interface, derive_seed(self.seed, "acting"))
        self.source: EnvSource | None = None
        self.description: EnvDescription | None = None
        self.normalizes_outside = False  # Whether the env rescales observations as it goes.
        self.training = False

    @classmethod
    def for_env(cls, source: EnvSource, options: Options) -> Self:
        if options.returns == "outcome" and options.success_return is None:
            options = dataclasses.replace(options, success_return=source.reward_threshold)
        state = cls(source.observation_space, source.action_space, options)
        state.attach(source)
        return state

    def attach(self, source: EnvSource) -> None:
        self.interface.check_spaces(source.observation_space, source.action_space, "The agent")
        if (
            self.description
            and source.description
            and not self.description.same_task(source.description)
        ):
            self.score.recent, self.score.best_return = [], None  # Earned on another task.
        self.source, self.description = source, source.description
        self.normalizes_outside = source.normalizes_outside

    def env_source(self) -> EnvSource:
        if self.source is None:
            self.attach(EnvSource(trusted(self.description, "Pass one as env=")))
        assert self.source is not None
        return self.source

    def totals(self) -> dict[str, float]:
        """What stop rules count, over the agent's whole life."""
        score = self.score
        return {"steps": self.learner.steps, "episodes": score.episodes, "seconds": score.seconds}

    def from_now(self, rules: StopRules) -> StopRules:
        """Rules that count from this moment, as rules on the totals."""
        limits = rules.as_dict()
        moved = {n: limits[n] + x for n, x in self.totals().items() if limits[n] is not None}
        return StopRules.of(limits | moved)

    def evaluate(
        self, episodes: int, deterministic: bool, seed: int, env: Any = None
    ) -> Evaluation:
        """Play on envs other than training's, with an actor other than training's."""
        source = self.env_source() if env is None else EnvSource(env)
        if env is None:
            try:
                source = source.detached()
            except InputError:
                if self.training:  # Otherwise the env is free, and train() resets it anyway.
                    raise
        actor = self.new_actor("scoring", seed)
        return evaluate(
            actor, source, episodes, deterministic, seed, self.options.max_episode_steps
        )

    @contextmanager
    def in_training(self) -> Iterator[None]:
        self.training = True
        try:
            yield
        finally:
            self.training = False
            self.learner.wait()

    def new_actor(self, *purpose: str | int) -> Actor:
        """An actor with its own noise and recurrent state, which leaves training's alone."""
        seed = derive_seed(self.seed, *purpose)
        return Actor(self.engine, self.interface, seed, self.actor.needs_mask)

    def learn(self, experience: Experience) -> UpdateStats:
        score, played = self.score, self.learner.weights.get()
        stats = self.learner.update(experience)
        self.actor.needs_mask |= experience.masks is not None
        score.add(experience.episodes)
        # The mean of a few first episodes is too noisy to stay the record.
        unproven = score.best_return is None or score.episodes <= WINDOW
        if experience.episodes and (unproven or score.reached(score.best_return)):
            score.best_return, score.best_steps = score.mean_return, self.learner.steps
            self.snapshots["best"] = played
        share = 1 / min(self.learner.updates, AVERAGED_UPDATES)
        pairs = zip(self.snapshots.get("average", played), self.learner.weights.get(), strict=True)
        self.snapshots["average"] = [old + share * (new - old) for old, new in pairs]
        return stats
