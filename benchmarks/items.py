"""The suites on items. They give no options but the two that choose the pointer."""

import statistics
import tempfile
from pathlib import Path

import numpy as np
import routing
from sides import peer
from suites import Rows, spread
from untuned import in_processes

from tfreinforce import ReinforceAgent, load_policy

SEEDS = range(1001, 1004)
POINTER = {"network": "pointer", "baseline": "group"}


def length(agent: ReinforceAgent, cities: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        policy = load_policy(agent.export(f"{folder}/policy.tflite"))
    return f"{routing.tour_length(lambda rows, mask: policy.act(rows, mask=mask), cities):.3f}"


def tours() -> Rows:
    agent = ReinforceAgent(routing.Tour, seed=SEEDS[0], **POINTER)
    agent.train(seconds=600, progress=False)
    for cities in (20, 30):
        rule = statistics.fmean(map(routing.farthest_insertion, routing.scored_places(cities)))
        label = f"{cities} cities, after {agent.steps:,} steps on 20; farthest insertion"
        yield label, length(agent, cities), f"{rule:.3f}", ""


def vector_tours() -> Rows:
    agent = ReinforceAgent(routing.Tours(64), seed=SEEDS[0], **POINTER)
    agent.train(seconds=300, progress=False)
    with tempfile.TemporaryDirectory() as folder:
        np.save(cities := Path(folder, "cities.npy"), routing.scored_places())
        theirs = peer("rl4co", 600, SEEDS[0], cities)
    yield "steps, in 5 minutes and in its 10", f"{agent.steps:,}", f"{theirs['steps']:,}", ""
    yield "20 cities", length(agent, 20), f"{theirs['length']:.3f}", ""
    yield "the same on 30 cities", length(agent, 30), "", ""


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


SUITES = {suite.__name__: suite for suite in (tours, vector_tours, exact_problems)}
