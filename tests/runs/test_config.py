import pytest

from tfreinforce import InputError
from tfreinforce.config import Options
from tfreinforce.presets import load_preset, preset_names
from tfreinforce.runs.config import RunConfig, layered, read_toml, write_toml
from tfreinforce.workflows.starting import plan_run

PRESET = {"steps": 1000, "target_return": 5, "horizon": 8, "gae_lambda": 0.9, "decay_steps": 1000}


@pytest.mark.parametrize(
    "content",
    [
        b"learning_rate = 0.01\nsteps = 500000\n",
        b"\xef\xbb\xbflearning_rate = 0.01\r\nsteps = 500_000\r\n",
        b"# mine\n\n  Learning-Rate='1e-2'  # fast\n\tsteps=5e5",
    ],
)
def test_a_file_reads_the_same_however_it_was_typed(content, tmp_path):
    (tmp_path / "c.toml").write_bytes(content)
    config = RunConfig.of(read_toml(tmp_path / "c.toml"))
    assert (config.options.learning_rate, config.settings.steps) == (0.01, 500_000)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"learnig_rate = 0.1", "'learnig_rate' in .*Did you mean learning_rate"),
        (b'baseline = "valeu"', "baseline must be one of .*Did you mean value"),
        (b"gamma = 1.5", "gamma must be a number from 0 to 1, got 1.5"),
        (b"steps = 1.5", "steps must be a whole number"),
        (b"gamma = true", "gamma must be a number"),
        (b"seed = 1\ngamma = 0,99\n", "line 2.*gamma = 0,99"),
        (b"[agent]\ngamma = 0.9", "no \\[section\\]"),
        (b"gae-lambda = 1\ngae_lambda = 1", "twice"),
        (b'baseline = "none"\nhorizon = 5', 'horizon needs baseline="value"'),
        ("gamma = 0.9".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_wrong_file_is_explained(content, message, tmp_path):
    (tmp_path / "c.toml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        RunConfig.of(read_toml(tmp_path / "c.toml"))


def test_a_config_survives_toml(tmp_path):
    arguments = {"name": "none", "size": None, "map": ["SF", "FG"]}
    config = layered(PRESET, {"env": "a:B-v0", "env_args": arguments, "wrappers": ["ClipAction"]})
    write_toml(tmp_path / "c.toml", config.as_dict())
    assert layered(PRESET, read_toml(tmp_path / "c.toml")) == config


def test_the_preset_yields_to_the_user():
    longer = layered(PRESET, {"steps": "1e6"})
    assert (longer.settings.target_return, longer.options.decay_steps) == (None, 1_000_000)
    assert layered(PRESET, {"steps": 9, "target_return": 7}).settings.target_return == 7
    assert layered(PRESET, {"seconds": 9}).settings.steps is None
    textbook = layered(PRESET | {"value_lambda": 0.98}, {"baseline": "none"}).options
    assert (textbook.horizon, textbook.gae_lambda, textbook.value_lambda) == (None, 1, None)
    with pytest.raises(InputError, match="value_lambda below 1 needs"):
        layered(PRESET, {"baseline": "none", "value_lambda": 0.98})


@pytest.mark.parametrize(
    ("env", "use_preset", "tabular"),
    [
        ("FrozenLake-v1", True, True),
        ("Blackjack-v1", False, True),
        ("Blackjack-v1", True, True),
        ("CartPole-v1", False, False),
    ],
)
def test_the_spaces_decide_where_no_preset_does(env, use_preset, tabular):
    config = plan_run({"env": env}, use_preset)
    assert config.options.learning_rate == load_preset(None, tabular)["learning_rate"]
    assert load_preset(None, tabular=True)["learning_rate"] < load_preset(None)["learning_rate"]


def test_a_policy_with_memory_is_not_tabular():
    config = plan_run({"env": "FrozenLake-v1", "recurrent": "gru"})
    assert config.options.learning_rate == load_preset(None)["learning_rate"]


@pytest.mark.parametrize("name", preset_names())
def test_presets_are_valid(name):
    assert RunConfig.of(load_preset(name)).settings.steps


def test_python_options_are_checked_too():
    with pytest.raises(InputError, match="Did you mean hidden_sizes"):
        Options.of({"hidden_size": 3})
    assert (
        Options(hidden_sizes="32, 16").hidden_sizes == Options(hidden_sizes=[32, 16]).hidden_sizes
    )


def test_only_a_decay_that_lasts_the_budget_is_stretched():
    assert layered(PRESET, {"steps": 5000}).options.decay_steps == 5000
    assert layered(PRESET | {"decay_steps": 200}, {"steps": 5000}).options.decay_steps == 200
