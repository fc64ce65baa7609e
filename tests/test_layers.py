"""Imports point one way, the command uses the public API alone, and the light parts stay light."""

import ast
import dataclasses
import inspect
import os
from pathlib import Path

import pytest

import tfreinforce
from tests.support import ROOT, python
from tfreinforce import workflows

PACKAGE = Path(tfreinforce.__file__).parent
LAYERS = [
    *("errors", "lazy", "system", "fields", "config", "presets", "spaces", "envs", "acting"),
    *(
        "rollout",
        "workers",
        "model",
        "learning",
        "training",
        "offline",
        "checkpoints",
        "deploy",
        "runs",
    ),
    *("agent", "workflows", "cli", "__main__"),
]


def imports(source, package):
    """The dotted names that the source imports from tfreinforce, anywhere and in any way."""
    found = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            found += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parents = package[: len(package) + 1 - node.level] if node.level else []
            module = [*parents, *filter(None, [node.module])]
            found += [".".join([*module, alias.name]) for alias in node.names]
        elif isinstance(node, ast.Call) and "import" in ast.unparse(node.func):
            found += [x.value for x in node.args[:1] if isinstance(x, ast.Constant)]
    return [name.split(".")[1:] for name in found if str(name).startswith("tfreinforce.")]


def all_imports():
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(PACKAGE).parts
        for name in imports(path.read_text("utf-8"), ["tfreinforce", *parts[:-1]]):
            yield parts[0].removesuffix(".py"), name, path


def test_every_form_of_import_is_seen():
    source = """def f():
        import tfreinforce.a
        from tfreinforce import b
        from ..c import d
        import_module("tfreinforce.e")"""
    assert imports(source, ["tfreinforce", "runs"]) == [["a"], ["b"], ["c", "d"], ["e"]]


def test_imports_point_downward():
    for own, name, path in all_imports():
        if own not in ("__init__", "cli"):
            assert LAYERS.index(name[0]) <= LAYERS.index(own), f"{path} imports {name}"


def test_the_command_uses_only_the_public_api():
    public = {*tfreinforce.__all__, "__version__", "workflows"}
    for own, name, path in all_imports():
        if own == "cli" and name[0] not in ("cli", "system"):  # The latter knows nothing of agents.
            assert len(name) == 1 and name[0] in public, f"{path} imports {name}"
    for path in (PACKAGE / "cli").glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "workflows":
                assert node.attr in workflows.__all__


def test_the_checkout_is_not_on_the_path():
    result = python("-c", "import sys; print(*sys.path, sep='\\n')", cwd=ROOT)
    assert not {"", str(ROOT)} & set(result.stdout.splitlines())


@pytest.mark.parametrize("kind", ["ReinforceAgent", "LoadedPolicy"])
def test_public_methods_explain_their_arguments(kind):
    for name, method in inspect.getmembers(getattr(tfreinforce, kind), inspect.isroutine):
        if not name.startswith("_"):
            signature, text = inspect.signature(method), inspect.getdoc(method)
            for parameter in signature.parameters.keys() - {"self"}:
                assert f"{parameter}:" in text, f"{name} does not explain {parameter}"
            assert signature.return_annotation is None or "Returns:" in text


def test_all_public_names_import():
    for package in (tfreinforce, workflows):
        assert all(getattr(package, name).__doc__ for name in package.__all__)


def test_the_typed_options_are_the_options():
    names = [field.name for field in dataclasses.fields(tfreinforce.Options)]
    assert list(tfreinforce.AgentOptions.__annotations__) == names


def test_mypy_catches_a_misspelt_option(tmp_path):
    pytest.importorskip("mypy")
    lines = ["from tfreinforce import ReinforceAgent as A", "A('x', gamma=0.9)", "A('x', gama=0.9)"]
    (tmp_path / "script.py").write_text("\n".join(lines))
    flags = ("--no-site-packages", "--ignore-missing-imports", "--follow-imports=silent")
    (tmp_path / "tfreinforce").symlink_to(PACKAGE)
    said = python("-m", "mypy", *flags, "script.py", cwd=tmp_path, code=1).stdout
    assert 'script.py:3: error: Unexpected keyword argument "gama"' in said
    assert "script.py:2" not in said


@pytest.mark.parametrize("words", [["--help"], ["train", "--help"]])
def test_help_imports_nothing_heavy(words):
    result = python("-X", "importtime", "-m", "tfreinforce", *words)
    assert "Usage: tfreinforce" in result.stdout
    assert not any(name in result.stderr for name in ("tensorflow", "keras", "numpy"))


def test_evaluating_imports_only_what_acts():
    script = "import sys; from tfreinforce.cli import main\n"
    script += "main(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    result = python("-c", script, "evaluate", ROOT / "savedmodels/CartPole-v1", "--episodes", 1)
    assert "return 500" in result.stdout
    assert not {"matplotlib", "pandas", "scipy", "tf_keras"} & set(result.stdout.split())


def test_other_keras_settings_in_the_environment_do_no_harm(tmp_path):
    environment = os.environ | {"KERAS_BACKEND": "jax", "TF_USE_LEGACY_KERAS": "1"}
    environment["TF_NUM_INTEROP_THREADS"] = "1"  # As on one core: no op may wait for a second.
    del environment["TF_CPP_MIN_LOG_LEVEL"]
    words = ("-m", "tfreinforce", "train", "CartPole-v1", "--steps", "500", "--seed", "0")
    result = python(*words, env=environment, cwd=tmp_path)
    assert (tmp_path / "runs/CartPole-v1/savedmodel/saved_model.pb").exists()
    ours = [line for line in result.stderr.splitlines() if " steps/s" not in line]
    assert ours == ["Training CartPole-v1 with seed 0 in runs/CartPole-v1"]
