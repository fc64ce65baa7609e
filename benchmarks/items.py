"""The suites on items. They give no options but the two that choose the pointer."""

import statistics
import tempfile
from pathlib import Path

import numpy as np
import routing
from sides import peer
from suites import Rows, seeds, spread
from untuned import on_seeds

from tfreinforce import ReinforceAgent, load_policy

POINTER = {"network": "pointer", "baseline": "group"}


def toured(env: object, seconds: int, seed: int) -> dict:
    """Its steps, and the mean length of its tours by their number of cities."""
    agent = ReinforceAgent(env, seed=seed, **POINTER)
    agent.train(seconds=seconds, progress=False)
    with tempfile.TemporaryDirectory() as folder:
        policy = load_policy(agent.export(f"{folder}/policy.tflite"))
    lengths = {
        cities: routing.tour_length(lambda rows, mask: policy.act(rows, mask=mask), cities)
        for cities in (20, 30)
    }
    return {"steps": agent.steps, **lengths}


def steps(runs: list[dict]) -> str:
    return spread([run["steps"] for run in runs])


def length(runs: list[dict], key: object) -> str:
    lengths = [run[key] for run in runs]
    return f"{statistics.fmean(lengths):.3f} ({min(lengths):.3f} to {max(lengths):.3f})"


def tours() -> Rows:
    runs = [toured(routing.Tour, 600, seed) for seed in seeds()]
    yield "steps, on 20 cities", steps(runs), "", ""
    for cities in (20, 30):
        rule = statistics.fmean(map(routing.farthest_insertion, routing.scored_places(cities)))
        yield f"{cities} cities; farthest insertion", length(runs, cities), f"{rule:.3f}", ""


def vector_tours() -> Rows:
    mine, theirs = [], []
    with tempfile.TemporaryDirectory() as folder:
        np.save(cities := Path(folder, "cities.npy"), routing.scored_places())
        for seed in seeds():
            mine.append(toured(routing.Tours(64), 300, seed))
            theirs.append(peer("rl4co", 600, seed, cities))
    yield "steps, in 5 minutes and in its 10", steps(mine), steps(theirs), ""
    yield "20 cities", length(mine, 20), length(theirs, "length"), ""
    yield "the same on 30 cities", length(mine, 30), "", ""


def gap_closed(problem: type, seed: int) -> dict:
    agent = ReinforceAgent(problem, seed=seed, **POINTER)
    agent.train(1_000_000, progress=False)
    return routing.gap_closed(
        problem(), lambda x, mask: agent.act(x, deterministic=True, mask=mask)
    )


def exact_problems() -> Rows:
    for problem in (routing.Knapsack, routing.Deliveries):
        runs = on_seeds(gap_closed, problem)
        closed = spread([run["closed"] for run in runs], statistics.fmean)
        usual, best = runs[0]["usual"], runs[0]["best"]
        ours = statistics.fmean(run["ours"] for run in runs)
        yield f"{problem.__name__}: return", f"{ours:.1f}", "", ""
        yield f"{problem.__name__}: share of the way from {usual:.1f} to {best:.1f}", closed, "", ""


SUITES = {suite.__name__: suite for suite in (tours, vector_tours, exact_problems)}
