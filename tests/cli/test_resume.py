"""Real processes, and real signals."""

import csv
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from tests.support import ROOT, command, weights
from tfreinforce import ReinforceAgent
from tfreinforce.runs.folder import RunFolder

TRAIN = "train LunarLander-v3 --seed 0 --steps 30000 --checkpoint-every 4000 --workers 2 --out"
# Sends a signal to its own process in the middle of writing the third checkpoint.
IN_A_SAVE = """
import os, sys, zipfile
from tfreinforce.cli import main
saves, writestr = [], zipfile.ZipFile.writestr
def signalling(*arguments):
    saves.append(writestr(*arguments))
    for _ in range(2 * (len(saves) >= 3)):
        os.kill(os.getpid(), int(sys.argv[1]))
zipfile.ZipFile.writestr = signalling
main(sys.argv[2:])
"""


def start(run, signal_in_a_save=None):
    how = (
        ["-c", IN_A_SAVE, str(int(signal_in_a_save))] if signal_in_a_save else ["-m", "tfreinforce"]
    )
    words = [sys.executable, *how, *TRAIN.split(), str(run)]
    return subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def stop(run, number, moment):
    process = start(run, number if moment == "in a save" else None)
    if moment != "in a save":
        while not list(run.glob("checkpoints/step-*[1-9]*.npz")):
            assert process.poll() is None
            time.sleep(0.01)
        time.sleep(0.03)
        process.send_signal(number)
    output, _ = process.communicate(timeout=120)  # Workers hold this pipe too, until they end.
    assert process.returncode != 0
    return output


def rows(run):
    timeless = csv.DictReader((run / "metrics.csv").read_text().splitlines())
    return [row | {"seconds": "", "steps_per_second": ""} for row in timeless]


def test_a_killed_run_resumes_to_the_same_weights_and_log(tmp_path):
    unbroken = tmp_path / "unbroken"
    command(*TRAIN.split(), unbroken)
    assert len(list(unbroken.glob("checkpoints/*"))) == 3
    for moment in ("in a save", "in a rollout"):
        run = tmp_path / moment
        stop(run, signal.SIGKILL, moment)
        command("resume", run)
        np.testing.assert_array_equal(*(weights(ReinforceAgent.load(p)) for p in (run, unbroken)))
        assert rows(run) == rows(unbroken)
        assert not list(run.rglob("*.partial"))


@pytest.mark.parametrize(
    ("number", "moment"), [(signal.SIGINT, "in a save"), (signal.SIGTERM, "in a rollout")]
)
def test_an_interrupted_run_is_saved_and_exported(number, moment, tmp_path):
    run = tmp_path / "run"
    output = stop(run, number, moment)
    assert f"tfreinforce resume {run}" in output
    assert "Traceback" not in output
    assert (run / "savedmodel/saved_model.pb").exists()
    assert ReinforceAgent.load(run).steps == int(rows(run)[-1]["steps"]) < 30_000
    command("resume", run)
    assert [int(row["update"]) for row in rows(run)] == list(range(1, len(rows(run)) + 1))


def test_a_run_from_release_0_1_repeats_and_resumes_with_its_own_settings(tmp_path):
    old = RunFolder(shutil.copytree(ROOT / "tests/fixtures/run-0.1", tmp_path / "old"))
    command("train", "--config", old.config, "--out", tmp_path / "again")
    again = RunFolder(tmp_path / "again").read_config()
    assert again == old.read_config()
    assert (again.options.value_lambda, again.options.value_activation) == (None, "tanh")
    rows = old.metrics.read_text().splitlines()
    command("resume", old.path, "--steps", 1000)
    assert old.metrics.read_text().splitlines()[:-1] == rows
    assert ReinforceAgent.load(old.path).steps == 3 * 384
