"""Run by test_cluster.py, in a network namespace that has only the loopback interface."""

import os
import signal
import sys
import warnings
from pathlib import Path

import numpy as np
from ray.cluster_utils import Cluster

from tests.support import weights
from tfreinforce import ReinforceAgent
from tfreinforce.envs.description import EnvDescription

folder = sys.argv[1]


def new_agent():
    return ReinforceAgent(
        EnvDescription("faraway:Faraway-v0", {"folder": folder}),
        seed=0,
        horizon=8,
        lanes=4,
        gamma=0,
    )


# The cluster starts before the env's folder is on the path: its module has to be sent along.
cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 1, "include_dashboard": False})
second = cluster.add_node(num_cpus=1)
try:
    sys.path.append(folder)
    import faraway

    local, remote = new_agent(), new_agent()
    local.train(320, workers=2)
    remote.train(320, workers=2, ray=cluster.address)
    np.testing.assert_array_equal(weights(remote), weights(local))

    def sabotage(progress):
        if progress.updates == 3:
            workers = dict(path.read_text().split() for path in Path(folder).glob("*.worker"))
            assert len(workers) == 2, workers  # One on each node.
            del workers[second.node_id]
            os.kill(int(*workers.values()), signal.SIGKILL)
        if progress.updates == 6:
            cluster.remove_node(second, allow_graceful=True)
        if progress.updates < 10:  # Each batch must be played by exactly these weights.
            agent.policy.head.bias.assign([50, -50] if progress.updates % 2 else [-50, 50])
        if 1 < progress.updates <= 10:
            assert progress.update.mean_return == progress.updates % 2

    agent = new_agent()
    for path in Path(folder).glob("*.worker"):
        path.unlink()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert agent.train(320, workers=2, ray=cluster.address, on_update=sabotage).steps == 320
    assert sum("being replaced" in str(warning.message) for warning in caught) >= 2
finally:
    cluster.shutdown()

# With nothing to send along, and with the user's own handler for SIGTERM.
del sys.modules["faraway"], sys.modules["tests"]
signal.signal(signal.SIGTERM, signal.default_int_handler)
own, local = (ReinforceAgent("Pendulum-v1", seed=0) for _ in range(2))
local.train(1000)
own.train(1000, workers=2, ray="local")
np.testing.assert_array_equal(weights(own), weights(local))
assert signal.getsignal(signal.SIGTERM) is signal.default_int_handler
print("all scenarios passed with", faraway.__name__)
