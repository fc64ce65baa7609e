"""Imports point one way, and the light parts stay light."""

import ast
import os

import pytest

from tests.support import ROOT, python

LAYERS = [
    *(
        "errors",
        "system",
        "fields",
        "config",
        "presets",
        "spaces",
        "envs",
        "acting",
        "rollout",
        "workers",
        "model",
        "learning",
    ),
    *("runs", "deploy", "experiments", "agent", "cli", "__main__"),
]


def test_imports_point_downward():
    for path in (ROOT / "tfreinforce").rglob("*.py"):
        own = path.relative_to(ROOT).parts[1].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            parts = (node.module or "").split(".") if isinstance(node, ast.ImportFrom) else []
            if own != "__init__" and parts[:1] == ["tfreinforce"] and parts[1:]:
                assert LAYERS.index(parts[1]) <= LAYERS.index(own), f"{path} imports {node.module}"


@pytest.mark.parametrize("words", [["--help"], ["train", "--help"]])
def test_help_imports_nothing_heavy(words):
    result = python("-X", "importtime", "-m", "tfreinforce", *words)
    assert "Usage: tfreinforce" in result.stdout
    assert not any(name in result.stderr for name in ("tensorflow", "keras", "numpy"))


def test_other_keras_settings_in_the_environment_do_no_harm(tmp_path):
    environment = os.environ | {"KERAS_BACKEND": "jax", "TF_USE_LEGACY_KERAS": "1"}
    del environment["TF_CPP_MIN_LOG_LEVEL"]
    words = ("-m", "tfreinforce", "train", "CartPole-v1", "--steps", "500", "--seed", "0")
    result = python(*words, env=environment, cwd=tmp_path)
    assert (tmp_path / "runs/CartPole-v1/savedmodel/saved_model.pb").exists()
    ours = [line for line in result.stderr.splitlines() if " steps/s" not in line]
    assert ours == ["Training CartPole-v1 with seed 0 in runs/CartPole-v1"]
