"""The timed benchmarks. Each yields rows of a table; peers and we take turns, seed by seed."""

import statistics
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from sides import command, ours, peer

from tfreinforce.system.process import usable_cores

Row = tuple[str, str, str, str]  # What, ours, the peer's, the ratio.
Rows = Iterator[Row]
FIRST_SEED = 5000  # Of every suite. No setting was tuned on these seeds.
CURVES: dict[str, dict[str, list]] = {}  # By env, then by side.


def seeds(count: int = 3) -> range:
    return range(FIRST_SEED, FIRST_SEED + count)


def spread(values: Sequence[float], centre: Callable = statistics.median) -> str:
    def show(value: float) -> str:
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"

    middle = show(centre(values))
    return middle if len(values) == 1 else f"{middle} ({show(min(values))} to {show(max(values))})"


def compare(what: str, key: str, mine: list[dict], theirs: list[dict], more: bool = False) -> Row:
    """Medians and ranges. The ratio is above 1 where we are ahead: `more` if more is better."""
    a, b = ([run[key] for run in runs] for runs in (mine, theirs))
    ratio = statistics.median(b) / statistics.median(a)
    return what, spread(a), spread(b), f"{1 / ratio if more else ratio:.2f}×"


def solved(runs: list[dict]) -> str:
    return f"{sum(run['solved'] for run in runs)} of {len(runs)}"


def each(function: Callable, items: Iterable) -> list:
    """One at a time on each core, so not for timing."""
    with ThreadPoolExecutor(usable_cores()) as pool:
        return list(pool.map(function, items))


def solve(side: str, seed: int, env: str, target: float, budget: int, *options: object) -> dict:
    if side == "ours":
        return command(env, seed, *options, episodes=100 if env == "LunarLander-v3" else 0)
    algorithm = [side] if side in ("sb3", "trpo", "sbx") else []
    return peer(side, "solve", *algorithm, env, seed, target, budget)


def race(counts: dict[str, int], env: str, *work: Any) -> tuple[list[dict], dict[str, list[dict]]]:
    """Our runs and the peers', as many of each side as `counts` says."""
    runs: dict[str, list[dict]] = {side: [] for side in counts}
    for index, seed in enumerate(seeds(max(counts.values()))):
        for side in (side for side in counts if index < counts[side]):
            runs[side].append(solve(side, seed, env, *work))
    CURVES[env] = {side: [run["curve"] for run in runs[side]] for side in runs}
    return runs.pop("ours"), runs


def times(mine: list[dict], peers: dict[str, list[dict]], *others: str) -> Rows:
    for side, theirs in peers.items():
        for key in ("seconds", "process_seconds", *others):
            yield compare(f"{side}: {key.replace('_', ' ')}", key, mine, theirs)


def solving(mine: list[dict], peers: dict[str, list[dict]]) -> Rows:
    """A run that ends unsolved counts with the time of its whole budget."""
    for side, theirs in peers.items():
        yield f"{side}: solved", solved(mine), solved(theirs), ""
    yield from times(mine, peers, "steps")


def lander() -> Rows:
    sides = dict.fromkeys(("ours", "sb3", "trpo", "sbx"), 20)
    mine, peers = race(sides, "LunarLander-v3", 200, 1_500_000)
    yield from solving(mine, peers)
    yield "the SavedModel's greedy return", spread([run["greedy"] for run in mine]), "", ""


def cartpole() -> Rows:
    sides = {"ours": 10, "sb3": 10, "tianshou": 3, "tf-agents": 3}
    mine, peers = race(sides, "CartPole-v1", 475, 500_000)
    yield from solving(mine, peers)
    loops = [ours("loop", seed, 100_000) for seed in seeds()]
    speeds = [{"steps_per_second": run["steps"] / run["seconds"]} for run in peers["tianshou"]]
    yield compare("tianshou: hand-written loop, steps/s", "steps_per_second", loops, speeds, True)


def mujoco(env: str, *others: str) -> Rows:
    sides = dict.fromkeys(("ours", "sb3", *others), 3)
    mine, peers = race(sides, env, float("inf"), 1_000_000, "--steps", 1_000_000)
    yield from times(mine, peers)
    for side, theirs in peers.items():
        returns = ([run["mean_return"] for run in runs] for runs in (mine, theirs))
        yield f"{side}: mean return", *(spread(x, statistics.fmean) for x in returns), ""


def hopper() -> Rows:
    return mujoco("Hopper-v5", "trpo", "sbx")


def halfcheetah() -> Rows:
    return mujoco("HalfCheetah-v5")


def walker2d() -> Rows:
    return mujoco("Walker2d-v5")


def throughput() -> Rows:
    work = ("throughput", 256, 4_000_000)
    mine, theirs = zip(*((ours(*work), peer("rejax", *work)) for _ in range(3)), strict=True)
    yield compare("steps/s on 256 CartPoles", "steps_per_second", [*mine], [*theirs], True)


def kinds() -> Rows:
    mine, theirs = zip(*((ours("kinds"), peer("sb3", "kinds")) for _ in range(3)), strict=True)
    calls = {"act_us": "act, µs", "update_ms": "learn, ms", "adam_ms": "learn with Adam, ms"}
    for name in [name for name in mine[0] if name != "process_seconds"]:
        for key, what in calls.items():
            if name in theirs[0]:
                sides = ([run[name] for run in runs] for runs in (mine, theirs))
                yield compare(f"{name}: {what}", key, *sides)
            else:
                yield f"{name}: {what}", spread([run[name][key] for run in mine]), "", ""


def deployment() -> Rows:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in ("savedmodel", "a.tflite", "a.onnx")]
        ours("export", *paths)
        peer("sb3", "save", model := Path(folder, "ppo.zip"))
        loads, acts = ([peer("sb3", job, model) for _ in range(3)] for job in ("load", "greedy"))
        for path in paths:
            name = path.suffix[1:] or path.name
            size = sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file())
            yield f"{name}: kB", spread([size / 1000]), "", ""
            mine = [ours("load", path, script="deployed.py") for _ in range(3)]
            yield compare(f"{name}: start, load and act, s", "process_seconds", mine, loads)
            mine = [ours("greedy", path, script="deployed.py") for _ in range(3)]
            yield compare(f"{name}: act, µs", "act_us", mine, acts)


def scaling() -> Rows:
    for steps, episode in ((8000, 1000), (80_000, 10_000), (80_000, 1000)):
        run, what = ours("scaling", steps, episode), f"{steps // episode} episodes of {episode:,}"
        yield f"update of {what}: ms; MB", f"{run['update_ms']:.0f}; {run['added_mb']:.0f}", "", ""
    run = ours("memory", 2_000_000)
    yield (
        "peak MB after 200k; 2M lander steps",
        f"{run['early_mb']:.0f}; {run['late_mb']:.0f}",
        "",
        "",
    )


def shares() -> Rows:
    runs = [ours(seed, script="shares.py") for seed in seeds()]
    for name in ("physics", "updates", "logs and checkpoints"):
        yield f"% of a lander run: {name}", spread([100 * run[name] for run in runs]), "", ""


def envpool() -> Rows:
    runs = [command("LunarLander-v3", seed, "--envpool") for seed in seeds()]
    yield "solved", solved(runs), "", ""
    for key in ("seconds", "steps"):
        yield key, spread([run[key] for run in runs]), "", ""


def cluster() -> Rows:
    one, many = ([ours("cluster", "ray", workers, "sleepy")] for workers in (1, 16))
    yield compare("ms per update, env sleeps 10 ms: 16 workers against 1", "update_ms", many, one)
    on_ray, local = ([ours("cluster", where, 2, "fast")] for where in ("ray", "processes"))
    yield compare(
        "ms per update, CartPole, 2 workers: Ray against processes", "update_ms", on_ray, local
    )


SUITES = {
    suite.__name__: suite
    for suite in (
        lander,
        cartpole,
        hopper,
        halfcheetah,
        walker2d,
        throughput,
        kinds,
        deployment,
        scaling,
        shares,
        envpool,
        cluster,
    )
}
