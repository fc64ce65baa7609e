"""Where a lander run's time goes, in one process. Prints one JSON line of shares."""

import json
import tempfile
import time
from collections import Counter
from typing import Any

from gymnasium.envs.box2d.lunar_lander import LunarLander
from tfreinforce.experiments import logs, running

from tfreinforce.cli import main
from tfreinforce.learning.learner import Learner
from tfreinforce.rollout.collector import Collector

seconds: Counter[str] = Counter()


def watch(owner: Any, name: str, share: str) -> None:
    function = getattr(owner, name)

    def timed(*arguments: Any) -> Any:
        started = time.perf_counter()
        result = function(*arguments)
        seconds[share] += time.perf_counter() - started
        return result

    setattr(owner, name, timed)


watch(LunarLander, "step", "physics")
watch(Learner, "update", "updates")
for owner, name in (
    (logs.Log, "write"),
    (logs.Log, "sync"),
    (running, "save_checkpoint"),
    (Collector, "finish_episodes"),
    (Collector, "restart"),
):
    watch(owner, name, "logs and checkpoints")
with tempfile.TemporaryDirectory() as run:
    words = "train LunarLander-v3 --seed 500 --steps 260000 --workers 0 --out"
    watch(running, "_train", "all")
    running._choose_policy = lambda *_: "final"  # Its episodes are not part of training.
    main([*words.split(), run], standalone_mode=False)
total = seconds.pop("all")
print(json.dumps({share: spent / total for share, spent in seconds.items()}))
