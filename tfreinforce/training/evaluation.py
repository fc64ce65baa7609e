"""Scoring a policy on whole episodes. Imports without TensorFlow."""

import math
import warnings
from collections.abc import Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tfreinforce.acting.actor import Actor
from tfreinforce.acting.engines import Engine
from tfreinforce.acting.noise import Noise, derive_seed
from tfreinforce.envs.inspection import borrowed
from tfreinforce.envs.sources import EnvSource
from tfreinforce.errors import InputError
from tfreinforce.fields import Checked, names, optional, setting, switch, text, whole
from tfreinforce.rollout.collector import Act, Collector, share
from tfreinforce.rollout.experience import Episode
from tfreinforce.rollout.games import Player, matches, random_player
from tfreinforce.spaces.interface import Interface
from tfreinforce.spaces.layout import Arrays, Maybe
from tfreinforce.training.scores import mean_info

MAX_LANES = 16


def _opponent(given: Any) -> Any:
    if given not in (None, "random", "self") and not isinstance(given, Actor):
        raise ValueError('"random", "self", an agent or an export')
    return given


@dataclass(frozen=True)
class EvaluationPlan(Checked):
    """Which episodes to play, and how."""

    episodes: int = setting(100, whole(1), "How many.")
    deterministic: bool = setting(True, switch, "Whether actions are greedy.")
    seed: int = setting(0, whole(0), "For the envs, and for sampled actions.")
    log_info: tuple[str, ...] | None = setting(None, optional(names), "The policy's own if unset.")
    best_of: int | None = setting(None, optional(whole(1)), "Sampled tries at each instance.")
    opponent: Any = setting(
        None, _opponent, "In a game: random if unset, self, or a policy's actor."
    )
    purpose: str = setting("scoring", text, "Each purpose has episodes of its own.")


@dataclass(frozen=True)
class Evaluation:
    """The episodes that were played. Printing it gives one sentence."""

    returns: list[float]
    lengths: list[int]
    deterministic: bool
    cut: int  # Episodes that did not end by themselves.
    info: dict[str, float] = field(default_factory=dict)  # The means of `log_info`, and is_success.
    env: str | None = None  # Its id, if it was given by one.
    best_of: int | None = None  # Each episode is then the best of that many from its start.

    @property
    def mean_return(self) -> float:
        return float(np.mean(self.returns))

    @property
    def std_return(self) -> float:
        return float(np.std(self.returns, ddof=1)) if len(self.returns) > 1 else math.nan

    @property
    def confidence_interval(self) -> tuple[float, float]:
        """95%, for the mean, by Student's t. NaN for a single episode."""
        return confidence_interval(self.returns)

    def __repr__(self) -> str:
        return f"<Evaluation: {self}>"

    def __str__(self) -> str:
        line = f"{self.env}, " if self.env else ""
        line += "greedy actions" if self.deterministic else "sampled actions"
        line += f", best of {self.best_of}: " if self.best_of else ": "
        mean, count = format_return(self.mean_return), len(self.returns)
        if count == 1:
            line += f"return {mean} in {self.lengths[0]} steps"
        else:
            low, high = map(format_return, self.confidence_interval)
            line += f"mean return {mean} over {count} episodes (95% interval {low} to {high})"
        return line + "".join(f", {name} {format_return(x)}" for name, x in self.info.items()) + "."


def evaluate(
    engine: Engine,
    interface: Interface,
    source: EnvSource,
    plan: EvaluationPlan,
    options: Mapping[str, Any],
) -> Evaluation:
    """`options` are those that the policy was trained with."""
    interface = interface.fitted_to(source.observation_space, source.action_space, "The policy")
    if plan.opponent and not source.is_game:
        raise InputError("An opponent needs a PettingZoo env, and this env has one player.")
    if plan.best_of and source.is_game:
        raise InputError("best_of is for one player, and this env has seats.")
    limit = episode_limit(source, options["max_episode_steps"])
    count = 1 if options["lanes"] == 1 else min(plan.episodes * (plan.best_of or 1), MAX_LANES)
    log_info = options.get("log_info", ()) if plan.log_info is None else plan.log_info
    seed = derive_seed(plan.seed, plan.purpose)
    noise = Noise(interface.is_gumbel, derive_seed(seed, "noise"))
    greedy = plan.deterministic and not plan.best_of
    opener = source.opener(whole_episodes=True, seeded=bool(plan.best_of))
    act = _acting(engine, None if greedy else noise)
    with (
        nullcontext() if source.given is None else borrowed(source.given),
        closing(opener(interface, count, seed)) as lanes,
    ):
        lanes.log_info = log_info
        play = _games if source.is_game else _best_episodes if plan.best_of else _episodes
        played = play(Collector(lanes), act, plan, seed, limit)
    info, named = mean_info(episode.info for episode in played), source.named()
    if cut := sum(episode.cut for episode in played):
        warnings.warn(never_ended(cut, limit), stacklevel=4)
    else:
        warn_of_missing(log_info, info)
    returns, lengths = [e.total_reward for e in played], [e.length for e in played]
    return Evaluation(
        returns, lengths, greedy, cut, info, named.id if named else None, plan.best_of
    )


def _episodes(
    collector: Collector, act: Act, plan: EvaluationPlan, seed: int, limit: int
) -> list[Episode]:
    collector.lanes.reset(seed)
    quotas = share(plan.episodes, collector.lanes.count)
    return collector.collect_episodes(act, quotas, limit, keep=False).episodes


def _games(
    collector: Collector, act: Act, plan: EvaluationPlan, seed: int, limit: int
) -> list[Episode]:
    interface, count = collector.lanes.interface, collector.lanes.count
    opponent = None if plan.opponent == "self" else random_player(interface.actions, seed, count)
    if isinstance(other := plan.opponent, Actor):
        spaces = (interface.observations.space, interface.actions.space)
        other.interface.fitted_to(*spaces, "The opponent")
        noise = Noise(interface.is_gumbel, derive_seed(seed, "opponent"))
        opponent = Player(
            _acting(other, None if plan.deterministic else noise), other.interface.state_size
        )
    return matches(collector, act, opponent, seed, share(plan.episodes, count), limit)


def _acting(engine: Engine, noise: Noise | None) -> Act:
    def act(observations: Arrays, mask: Maybe, state: Maybe) -> Arrays:
        drawn = noise.take(len(observations[0])) if noise else None
        return engine.run(observations, drawn, mask, state)

    return act


def _best_episodes(
    collector: Collector, act: Act, plan: EvaluationPlan, seed: int, limit: int
) -> list[Episode]:
    tries = plan.best_of or 1
    seeds = [seed + index // tries for index in range(plan.episodes * tries)]
    played = collector.collect_from(act, seeds, limit, keep=False).episodes
    groups = (played[first : first + tries] for first in range(0, len(played), tries))
    return [max(group, key=lambda x: (not x.cut, x.total_reward)) for group in groups]


def warn_of_missing(log_info: Sequence[str], info: Mapping[str, float]) -> None:
    if missing := [name for name in log_info if name not in info]:
        warnings.warn(f"No episode's last info has a number {missing[0]!r} to log.", stacklevel=2)


def episode_limit(source: EnvSource, otherwise: int) -> int:
    """Never within an env's own time limit; the margin is for steps that only reset a lane."""
    return max(source.time_limit + 2, otherwise) if source.time_limit else otherwise


def format_return(value: float) -> str:
    return f"{value:,.1f}" if abs(value) >= 10 else f"{value:.3g}"


def never_ended(count: int, limit: int) -> str:
    return (
        f"{count} episodes were cut because one had not ended after {limit:,} steps. Wrap the env "
        "in gymnasium.wrappers.TimeLimit, or raise max_episode_steps."
    )


def confidence_interval(returns: Sequence[float]) -> tuple[float, float]:
    if (count := len(returns)) < 2:
        return math.nan, math.nan
    mean = float(np.mean(returns))
    half = t_975(count - 1) * float(np.std(returns, ddof=1)) / math.sqrt(count)
    return mean - half, mean + half


def t_975(freedom: int) -> float:
    """Student's 97.5% quantile, by integrating its density over the angle atan(t / √freedom)."""
    angles = (np.arange(200_000) + 0.5) * (math.pi / 2 / 200_000)
    mass = np.cumsum(np.cos(angles) ** (freedom - 1))
    return math.sqrt(freedom) * math.tan(angles[np.searchsorted(mass, 0.95 * mass[-1])])
