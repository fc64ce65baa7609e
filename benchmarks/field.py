"""The suites in which tfreinforce is given no options."""

import statistics
from itertools import product

import untuned
from field_tasks import HELD_OUT, MORE_MEMORY, PIXELS, TUNED_ON, Task
from sides import peer
from suites import Rows, each, seeds, solved, spread
from untuned import on_seeds

from tfreinforce.presets import preset_names

# The best on-policy scores after 1M steps that RL Baselines3 Zoo (TRPO) and Tianshou (A2C) publish,
# on older versions of the envs.
PUBLISHED = {
    "Ant-v5": 4982,
    "Humanoid-v5": 1726,
    "InvertedDoublePendulum-v5": 9258,
    "Hopper-v5": 3618,
    "Walker2d-v5": 4933,
    "HalfCheetah-v5": None,
}


def mean(runs: list[dict], key: str) -> float:
    return statistics.fmean(run[key] for run in runs)


def scores(runs: list[dict], key: str = "score") -> str:
    return spread([run[key] for run in runs], statistics.fmean)


def better_peer(name: str, task: Task) -> tuple[str, list[dict]]:
    """TRPO has no recurrent policy, and is too slow on pixels."""
    runs = {
        algorithm: each(lambda seed, a=algorithm: peer("sb3-field", a, name, seed), seeds())
        for algorithm in ("ppo", "trpo")[: 1 if task.memory or task.wrappers == PIXELS else 2]
    }
    return max(runs.items(), key=lambda item: mean(item[1], "score"))


def against_peers(tasks: dict[str, Task]) -> Rows:
    for name, task in tasks.items():
        mine, (algorithm, theirs) = on_seeds(untuned.half_budget, name), better_peer(name, task)
        yield name, scores(mine), f"{algorithm.upper()}: {scores(theirs)}", ""
        own, other = mean(mine, "cpu_seconds"), mean(theirs, "cpu_seconds")
        yield f"{name}: CPU seconds", spread([own]), spread([other]), f"{other / own:.2f}×"


def field() -> Rows:
    return against_peers(TUNED_ON)


def held_out() -> Rows:
    return against_peers(HELD_OUT)


def more_memory() -> Rows:
    return against_peers(MORE_MEMORY)


def own_network() -> Rows:
    steps = [on_seeds(untuned.steps_to_land, copy, count=10) for copy in (True, False)]
    mine, built_in = map(statistics.median, steps)
    yield (
        "steps to 200: a copy in Keras; the built-in",
        *map(spread, steps),
        f"{mine / built_in:.2f}×",
    )


def one_env() -> Rows:
    for name in ("lander", "pendulum", "doorkey", "inventory"):
        yield name, scores(on_seeds(untuned.one_env, name)), "", ""


def readme_loop() -> Rows:
    for env, goal in (("CartPole-v1", 475), ("Pendulum-v1", -300), ("LunarLander-v3", 200)):
        runs = on_seeds(untuned.readme_loop, env, goal, 400_000, count=5)
        yield f"{env}: reaches {goal}", solved(runs), "", ""
        yield f"{env}: steps", spread([run["steps"] for run in runs]), "", ""
        yield f"{env}: best mean return", scores(runs, "best"), "", ""


def million_steps() -> Rows:
    for env, published in PUBLISHED.items():
        for preset in (False, True)[: 1 + (env in preset_names())]:
            runs = on_seeds(untuned.million_steps, env, preset, count=10 if "Cheetah" in env else 3)
            both = f"{scores(runs)}; {scores(runs, 'greedy')}"
            yield f"{env}{', preset' * preset}: training; greedy", both, str(published or ""), ""


def exact_cost() -> Rows:
    for box in (False, True):
        costs = spread(on_seeds(untuned.exact_cost, box), statistics.fmean)
        yield f"daily cost, orders in a {'Box' if box else 'Discrete'}", costs, "", ""


def odd_landers() -> Rows:
    widths = [(32,), (256, 256), (1024, 1024)]
    for sizes, scale in [*product(widths, [1]), *product([(64, 64)], [1e-4, 1e4])]:
        returns = on_seeds(untuned.odd_lander, {"hidden_sizes": sizes}, scale)
        yield f"{sizes}, rewards times {scale:g}", spread(returns, statistics.fmean), "", ""


AGAINST_PEERS = (field, held_out, more_memory)
ALONE = (own_network, one_env, readme_loop, million_steps, exact_cost, odd_landers)
SUITES = {suite.__name__: suite for suite in (*AGAINST_PEERS, *ALONE)}
