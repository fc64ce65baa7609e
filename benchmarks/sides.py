"""Starts one side of a benchmark, and reads back what it measured."""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
PEERS = {
    "sb3": ("torch", "sb3.py"),
    "trpo": ("torch", "sb3.py"),
    "sbx": ("sbx", "sb3.py"),
    "sb3-field": ("torch", "sb3_field.py"),
    "sb3-atari": ("torch", "sb3_atari.py"),
    "rl4co": ("torch", "rl4co_am.py"),
    "tianshou": ("torch", "tianshou_reinforce.py"),
    "tf-agents": ("tf-agents", "tf_agents_reinforce.py"),
    "rejax": ("jax", "rejax_ppo.py"),
}
PEER_FOLDER = Path(os.environ.get("PEERS", HERE / ".peers"))


def call(*words: object) -> tuple[str, float]:
    """A process's output, and the seconds that it took as a whole."""
    started = time.perf_counter()
    result = subprocess.run(list(map(str, words)), capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{' '.join(map(str, words))} failed:\n{result.stderr}")
    return result.stdout, time.perf_counter() - started


def measure(*words: object) -> dict:
    output, seconds = call(*words)
    return {**json.loads(output.splitlines()[-1]), "process_seconds": seconds}


def peer(name: str, *arguments: object) -> dict:
    home, script = PEERS[name]
    call(HERE / "peers/install", PEER_FOLDER, home)
    return measure(PEER_FOLDER / home / "bin/python", HERE / "peers" / script, *arguments)


def ours(*arguments: object, script: str = "ours.py") -> dict:
    return measure(sys.executable, HERE / script, *arguments)


def command(env: str, seed: int, *options: object, episodes: int = 0) -> dict:
    """`tfreinforce train`, as a user runs it; then, if asked, `evaluate` on its export."""
    tool = (sys.executable, "-m", "tfreinforce")
    with tempfile.TemporaryDirectory() as run:
        _, seconds = call(*tool, "train", env, "--seed", seed, "--out", run, *options)
        result = json.loads(Path(run, "summary.json").read_text())
        rows = csv.DictReader(Path(run, "metrics.csv").read_text().splitlines())
        curve = [(int(r["steps"]), float(r["mean_return"])) for r in rows if r["mean_return"]]
        if episodes:
            words = ("evaluate", Path(run, "savedmodel"), "--episodes", episodes, "--json")
            result["greedy"] = measure(*tool, *words)["mean_return"]
    return {**result, "curve": curve, "process_seconds": seconds}
