"""The suites on items and on pixels. They give no options but the two that choose the pointer."""

import statistics
import tempfile

import routing
from suites import Rows, spread
from untuned import in_processes

from tfreinforce import ReinforceAgent, load_policy

SEEDS = range(1000, 1003)
POINTER = {"network": "pointer", "baseline": "group"}


def tours() -> Rows:
    agent = ReinforceAgent(routing.Tours(64), seed=SEEDS[0], **POINTER)

    def length(cities: int) -> str:
        with tempfile.TemporaryDirectory() as folder:
            policy = load_policy(agent.export(f"{folder}/policy.tflite"))
        return f"{routing.tour_length(lambda rows, mask: policy.act(rows, mask=mask), cities):.3f}"

    for minutes in (5, 10):
        agent.train(seconds=300, progress=False)
        yield f"20 cities, {minutes} minutes, {agent.steps:,} steps", length(20), "", ""
    yield "the same on 30 cities", length(30), "", ""


def gap_closed(problem: type, seed: int) -> dict:
    agent = ReinforceAgent(problem, seed=seed, **POINTER)
    agent.train(1_000_000, progress=False)
    return routing.gap_closed(
        problem(), lambda x, mask: agent.act(x, deterministic=True, mask=mask)
    )


def exact_problems() -> Rows:
    for problem in (routing.Knapsack, routing.Deliveries):
        runs = in_processes(gap_closed, [(problem, seed) for seed in SEEDS])
        closed = spread([run["closed"] for run in runs], statistics.fmean)
        usual, best = runs[0]["usual"], runs[0]["best"]
        yield f"{problem.__name__}: share of the way from {usual:.1f} to {best:.1f}", closed, "", ""


def pong_score(seed: int) -> float:
    from ale_py.vector_env import AtariVectorEnv

    agent = ReinforceAgent(AtariVectorEnv("pong", 16, repeat_action_probability=0.0), seed=seed)
    agent.train(500_000, progress=False)
    return agent.evaluate(30, deterministic=False).mean_return


def pong() -> Rows:
    scores = in_processes(pong_score, [(seed,) for seed in SEEDS])
    yield "30 sampled games after 500k steps", spread(scores), "", ""


SUITES = {suite.__name__: suite for suite in (tours, exact_problems, pong)}
