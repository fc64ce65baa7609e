"""The tests import the installed package, never the folder of that name beside them."""

import gc
import os
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

ROOT = Path(__file__).parent.parent.resolve()

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
os.environ["PYTHONSAFEPATH"] = "1"
# Two tests run at once, so more threads would only spin.
os.environ.update(TF_NUM_INTRAOP_THREADS="1", OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def leave_the_checkout():
    sys.path[:] = [folder for folder in sys.path if Path(folder).resolve() != ROOT]


def pytest_configure(config):
    leave_the_checkout()
    import tfreinforce  # noqa: F401

    # Workers must still find the toy envs, so `tests` gets a parent with nothing else in it.
    parent = tempfile.TemporaryDirectory()
    config.add_cleanup(parent.cleanup)
    Path(parent.name, "tests").symlink_to(ROOT / "tests")
    sys.path.append(parent.name)
    os.environ["PYTHONPATH"] = parent.name


@pytest.fixture
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())


def pytest_collection_finish():
    leave_the_checkout()  # pytest has put it back.
    gc.freeze()  # Or each full collection walks all of TensorFlow's modules, for half a second.
