"""Kills runs at random moments, half of them inside a save, and checks that each resumes to the
weights and log of an unbroken run.

usage: kills.py [KILLS]
"""

import csv
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

TOOL = [sys.executable, "-m", "tfreinforce"]
TRAIN = "train LunarLander-v3 --seed 0 --steps 200000 --checkpoint-every 4000 --workers 2 --out"
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
KILLS_PER_RUN = 10


def outcome(run: Path) -> tuple:
    arrays = dict(np.load(max(run.glob("checkpoints/step-*.npz"))))
    del arrays["manifest.json"]  # It holds the seconds.
    rows = csv.DictReader((run / "metrics.csv").read_text().splitlines())
    untimed = [row | {"seconds": "", "steps_per_second": ""} for row in rows]
    return {name: array.tobytes() for name, array in arrays.items()}, untimed


def kill_once(words: list, run: Path, in_a_save: bool, generator: random.Random) -> bool:
    """Returns whether a half-written checkpoint was left."""
    events = run / "tensorboard/events.out.tfevents.run"
    events.unlink(missing_ok=True)
    process = subprocess.Popen([*TOOL, *words], **QUIET)
    while not events.exists():  # Until the imports are done.
        time.sleep(0.01)
    time.sleep(generator.uniform(0, 1.5))
    while in_a_save and not any(run.glob("checkpoints/.*.partial")) and process.poll() is None:
        pass
    if process.poll() is not None:
        sys.exit("The run ended before it could be killed: give it more steps.")
    process.kill()
    process.wait()
    return any(run.glob("checkpoints/.*.partial"))


def main(kills: int) -> None:
    generator, torn = random.Random(0), 0
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*TOOL, *TRAIN.split(), unbroken := Path(folder, "unbroken")], **QUIET)
        for first in range(0, kills, KILLS_PER_RUN):
            run = Path(folder, str(first))
            for kill in range(first, min(kills, first + KILLS_PER_RUN)):
                words = [*TRAIN.split(), run] if kill == first else ["resume", run]
                torn += kill_once(words, run, kill % 2 == 1, generator)
            subprocess.run([*TOOL, "resume", run], check=True, **QUIET)
            if outcome(run) != outcome(unbroken):
                sys.exit(f"The run of kills {first} and on differs from the unbroken one.")
    print(f"{kills} kills, {torn} inside a save: all resumed to the same arrays and log.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 30)
