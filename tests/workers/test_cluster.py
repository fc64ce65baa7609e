"""Ray, on a real two-node cluster that cannot reach any network."""

import os
import shutil
import subprocess
import sys

import pytest

ENV = """
import os, pathlib, sys, gymnasium as gym
class Faraway(gym.Env):
    action_space = observation_space = gym.spaces.Discrete(2)
    def __init__(self, folder):
        if "tensorflow" not in sys.modules and "ray" in sys.modules:  # A Ray worker.
            node = sys.modules["ray"].get_runtime_context().get_node_id()
            pathlib.Path(folder, f"{os.getpid()}.worker").write_text(f"{node} {os.getpid()}")
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return int(self.np_random.integers(2)), {}
    def step(self, action):
        return 0, float(action), True, False, {}
gym.register("Faraway-v0", "faraway:Faraway")
"""
ISOLATED = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def test_ray_matches_local_workers_and_survives_losing_a_worker_and_a_node(tmp_path):
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("needs Linux's unshare and ip, to keep Ray off the network")
    (tmp_path / "faraway.py").write_text(ENV)
    quiet = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    words = [*ISOLATED, sys.executable, "-m", "tests.workers.ray_scenarios", str(tmp_path)]
    result = subprocess.run(
        words,
        cwd=tmp_path.parent,
        env=os.environ | quiet,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert "all scenarios passed" in result.stdout, result.stdout + result.stderr
