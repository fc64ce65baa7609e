import json
import sys
import zipfile

import keras
import numpy as np
import pytest

from tests.support import ROOT, ZERO, make_agent, shake, weights
from tfreinforce import InputError, ReinforceAgent, load_policy
from tfreinforce.deploy.manifest import FORMATS


class Doubling(keras.layers.Layer):
    def call(self, inputs):
        return 2 * inputs


def small_network():
    return keras.Sequential([keras.layers.Dense(8, "relu"), keras.layers.LayerNormalization()])


def functional_network(shape):
    inputs = keras.Input(shape)
    return keras.Model(inputs, keras.layers.Dense(shape[0])(inputs) + inputs)


def rewritten(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members["manifest.json"])
    change(manifest)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"manifest.json": json.dumps(manifest)}).items():
            archive.writestr(name, content)
    return path


@pytest.fixture
def saved(tmp_path):
    make_agent().save(tmp_path / "agent")
    return tmp_path / "agent"


@pytest.mark.parametrize(
    "options",
    [
        dict,
        lambda: {"optimizer": "kfac", "horizon": 8, "decay_steps": 2000, "recurrent": "gru"},
        lambda: {"optimizer": "muon", "baseline": "mean"},
        lambda: {"gae_lambda": 0.8, "value_lambda": 0.98, "value_activation": "relu"},
        lambda: {
            "network": small_network,
            "value_network": functional_network,
            "optimizer": keras.optimizers.RMSprop(keras.optimizers.schedules.CosineDecay(1e-3, 9)),
        },
    ],
)
def test_a_loaded_agent_goes_on_exactly(options, tmp_path):
    agent = ReinforceAgent("CartPole-v1", seed=0, **options())
    agent.train(300)
    agent.act(np.zeros(4))
    agent.reset()
    agent.save(tmp_path / "agent")
    both = (agent, ReinforceAgent.load(tmp_path / "agent"))
    actions = [[each.act(np.zeros(4)) for _ in range(30)] for each in both]
    results = [each.train(400) for each in both]
    assert actions[0] == actions[1]
    assert results[0].mean_return == results[1].mean_return
    np.testing.assert_array_equal(*map(weights, both))


def test_raw_observations_near_1000_mean_the_same_everywhere(tmp_path):
    agent, observations = make_agent(), 1000 + np.random.default_rng(0).normal(size=(50, 2))
    for observation in observations:
        agent.remember(observation, 0, 1)
    agent.learn()
    agent.policy.head.kernel.assign(10 * np.eye(8, 2))
    agent.save(tmp_path / "agent")
    copies = [
        ReinforceAgent.load(tmp_path / "agent"),
        load_policy(agent.export(tmp_path / "model")),
    ]
    expected = [agent.act(x, deterministic=True) for x in observations]
    assert set(expected) == {0, 1}
    for copy in copies:
        assert [copy.act(x, deterministic=True) for x in observations] == expected


@pytest.mark.parametrize(
    ("checkpoint", "export", "expected", "slack"),
    [
        ("checkpoint-format-1.npz", "export-format-1", "format-1.json", 3),
        ("format-2/checkpoint.npz", "format-2/export", "format-2/expected.json", 3),
        ("format-3/checkpoint.npz", None, "format-3/expected.json", 1.05),
        ("format-4/checkpoint.npz", "format-4/export", "format-4/expected.json", 1.05),
    ],
)
def test_each_format_still_opens_whole(checkpoint, export, expected, slack):
    fixtures = ROOT / "tests/fixtures"
    agent = ReinforceAgent.load(fixtures / checkpoint)
    then = json.loads((fixtures / expected).read_text())
    exports = [load_policy(fixtures / f"{export}.{kind}") for kind in FORMATS if export]
    assert agent.steps == then["steps"]
    for observation, action, value in zip(
        *(then[k] for k in ("observations", "actions", "values")), strict=True
    ):
        assert agent.value(observation) == pytest.approx(value, rel=1e-4)
        for policy in (agent, *exports):
            assert policy.act(observation, deterministic=True) == pytest.approx(action, abs=1e-4)
    # Its optimisers' state and its seeds decide where this leads. Before format 3, K-FAC had
    # other constants, so the step is only of the same sign and order.
    agent.train(1)
    step = agent.act(then["observations"][0], deterministic=True) - then["actions"][0]
    expected = np.subtract(then["next_action"], then["actions"][0])
    assert 1 / slack < (step / expected).item() < slack


def test_damaged_newer_and_mismatched_files_are_refused(saved):
    with pytest.raises(InputError, match="observation space"):
        ReinforceAgent.load(saved, "CartPole-v1")
    with pytest.raises(InputError, match=r"format 99.*upgrade"):
        ReinforceAgent.load(rewritten(saved, lambda m: m.update(checkpoint_format=99)))
    saved.write_bytes(saved.read_bytes()[:-100])
    with pytest.raises(InputError, match="damaged"):
        ReinforceAgent.load(saved)
    with pytest.raises(InputError, match="no checkpoint"):
        ReinforceAgent.load(saved.with_name("missing"))


def test_a_pickled_array_is_not_read(saved):
    with zipfile.ZipFile(saved, "a") as archive, archive.open("extra.npy", "w") as member:
        np.save(member, np.array([{}], object))
    with pytest.raises(InputError, match="damaged"):
        ReinforceAgent.load(saved)


@pytest.mark.parametrize(
    "change",
    [
        lambda m: m.update(env={"id": "canary:Env-v0"}),
        lambda m: m.update(env={"id": "CartPole-v1", "wrappers": [{"name": "canary:Wrapper"}]}),
        lambda m: m["options"].update(network="canary:build"),
        lambda m: m["options"].update(
            network={"module": "canary", "class_name": "Net", "config": {}}
        ),
    ],
)
def test_a_module_that_the_file_names_is_not_imported(change, saved, monkeypatch):
    saved.with_name("canary.py").write_text("")
    monkeypatch.syspath_prepend(saved.parent)
    with pytest.raises(InputError):
        ReinforceAgent.load(rewritten(saved, change)).train(1)
    assert "canary" not in sys.modules


def test_a_users_own_layer_must_be_passed_in(tmp_path):
    def network():
        return keras.Sequential([keras.layers.Dense(4), Doubling()])

    agent = shake(make_agent(network=network))
    agent.save(tmp_path / "agent")
    with pytest.raises(InputError, match=r"uses Doubling.*network="):
        ReinforceAgent.load(tmp_path / "agent")
    for keywords in ({"network": network}, {"custom_objects": {"Doubling": Doubling}}):
        loaded = ReinforceAgent.load(tmp_path / "agent", **keywords)
        assert loaded.distribution(ZERO).prob(0) == agent.distribution(ZERO).prob(0)


def test_saving_destroys_nothing(saved, monkeypatch):
    notes = saved.with_name("notes.txt")
    notes.write_text("mine")
    with pytest.raises(InputError, match="not a checkpoint"):
        make_agent().save(notes)
    before = saved.read_bytes()

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        make_agent(seed=1).save(saved)
    assert (saved.read_bytes(), notes.read_text()) == (before, "mine")
    assert len(list(saved.parent.iterdir())) == 2
