"""What users wait for: each command from start to exit, and calls on small and large input."""

import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pricing
from gymnasium import spaces
from sides import call
from suites import Rows, seeds, spread

from tfreinforce import ReinforceAgent, load_policy

COMMANDS = (
    "--help",
    "train CartPole-v1 --seed {seed} --steps 512 --out {0}/run",
    "resume {0}/run --steps 1024",
    "export {0}/run {0}/policy.tflite",
    "evaluate {0}/run",
    "evaluate {0}/run/savedmodel",
    "evaluate {0}/policy.tflite",
    "play {0}/policy.tflite --video {0}/play.gif",
    "plot {0}/run --out {0}/curve.png",
)


def commands() -> Rows:
    seconds: dict[str, list[float]] = {line: [] for line in COMMANDS}
    for seed in seeds():
        with tempfile.TemporaryDirectory() as folder:
            for line in COMMANDS:
                words = (word.format(folder, seed=seed) for word in line.split())
                seconds[line].append(call(sys.executable, "-m", "tfreinforce", *words)[1])
    for line, own in seconds.items():
        yield line.replace("{0}/", "").replace(" --seed {seed}", ""), spread(own), "", ""


def microseconds(function: Callable[[], object]) -> str:
    function()  # Compiles.
    return spread([min(timeit.repeat(function, number=100)) * 1e4])


def seconds(function: Callable[[], object]) -> str:
    started = time.perf_counter()
    function()
    return spread([time.perf_counter() - started])


def single_calls() -> Rows:
    """In µs, through the agent and through each export."""
    new, seen = partial(ReinforceAgent, seed=seeds()[0]), np.zeros(4, np.float32)
    plain, recurrent = new(**pricing.SPACES), new(**pricing.SPACES, recurrent="gru")
    cases = [("act", plain, seen, {}), ("decide", plain, seen, {})]
    cases.append(("act", recurrent, seen, {"key": "customer"}))
    for items in (20, 200):
        rows, choice = spaces.Box(-1, 1, (items, 8), seed=0), spaces.Discrete(items)
        pointer = new(observation_space=rows, action_space=choice, network="pointer")
        cases.append(("act", pointer, rows.sample(), {"mask": np.ones(items, bool)}))
    for method, agent, observation, keywords in cases:
        with tempfile.TemporaryDirectory() as folder:
            paths = (Path(folder, name) for name in ("savedmodel", "a.tflite", "a.onnx"))
            owners = [agent, *(load_policy(agent.export(path)) for path in paths)]
        times = (microseconds(partial(getattr(x, method), observation, **keywords)) for x in owners)
        label = " ".join([method, str(observation.shape), *keywords])
        yield f"{label}: agent; SavedModel; TFLite; ONNX, µs", "; ".join(times), "", ""


def tables() -> Rows:
    seed = seeds()[0]
    for rows in (1000, 1_000_000):
        log, other = (pricing.logged(seed + offset, 0, rows) for offset in range(2))
        agent, clone = (ReinforceAgent(**pricing.SPACES, seed=seed) for _ in range(2))
        yield f"imitate, {rows:,} rows, s", seconds(partial(clone.imitate, *log[:2])), "", ""
        yield f"learn_from, {rows:,} rows, s", seconds(partial(agent.learn_from, *log)), "", ""
        yield f"estimate, {rows:,} rows, s", seconds(partial(agent.estimate, *other)), "", ""


SUITES = {suite.__name__: suite for suite in (commands, single_calls, tables)}
