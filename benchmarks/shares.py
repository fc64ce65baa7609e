"""Where a lander run's time goes, in one process. Prints one JSON line of shares.

usage: shares.py SEED
"""

import json
import sys
import tempfile
import time
from collections import Counter
from typing import Any

from gymnasium.envs.box2d.lunar_lander import LunarLander

from tfreinforce.cli import main
from tfreinforce.learning.learner import Learner
from tfreinforce.runs.run import Run
from tfreinforce.training.trainer import Trainer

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
watch(Run, "after_update", "logs and checkpoints")
watch(Trainer, "train", "all")
with tempfile.TemporaryDirectory() as run:
    words = f"train LunarLander-v3 --seed {sys.argv[1]} --steps 260000 --workers 0 --out"
    main([*words.split(), run], standalone_mode=False)
total = seconds.pop("all")
print(json.dumps({share: spent / total for share, spent in seconds.items()}))
