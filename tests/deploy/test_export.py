import gymnasium as gym
import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.strategies import SPACES
from tests.support import TWO, VECTOR, ZERO, files, make_agent, python, shake
from tfreinforce import InputError, ReinforceAgent, load_policy
from tfreinforce.acting.engines import ProgramEngine
from tfreinforce.deploy.manifest import FORMATS
from tfreinforce.deploy.verification import verify
from tfreinforce.envs.description import EnvDescription
from tfreinforce.errors import ExportError

GRID = spaces.MultiDiscrete([[2, 3], [4, 5]], start=[[1, 0], [-1, 5]])
BOUNDS = spaces.Box(np.array([100, -np.inf, 0, 2]), np.array([200, np.inf, np.inf, 2]), dtype=float)
KINDS = {
    "box": (spaces.Box(-np.inf, np.inf, (2, 3), np.float64), BOUNDS, {}),
    "discrete": (spaces.Discrete(19, start=2), spaces.Discrete(3, start=-1), {}),
    "multi": (
        spaces.Tuple([GRID, spaces.MultiBinary(3)]),
        spaces.Tuple([GRID, spaces.MultiBinary(2)]),
        {},
    ),
    "nested": (
        spaces.Dict({"Arm 1": spaces.Dict(x=VECTOR), "arm_1": spaces.Box(0, 9, (), np.uint16)}),
        spaces.Dict(
            pick=TWO, amount=spaces.Box(-3, 3, (2,), np.int32), on=spaces.Box(0, 1, (), bool)
        ),
        {"recurrent": "lstm"},
    ),
    "masked": (
        spaces.Dict(x=VECTOR, action_mask=spaces.MultiBinary(3)),
        spaces.Discrete(3),
        {"recurrent": "gru"},
    ),
    "uneven": (VECTOR, spaces.MultiDiscrete([2, 40, 3, 2, 9, 2]), {}),
    "image": (spaces.Box(0, 255, (2, 24, 24), np.uint8), spaces.Box(-1, 1, (2,)), {}),
}


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("kind", KINDS)
def test_every_format_matches_the_agent_on_10000_inputs(kind, format, tmp_path):
    observation_space, action_space, options = KINDS[kind]
    agent = shake(make_agent(observation_space, action_space, **options), 0.2)
    policy = load_policy(agent.export(tmp_path / "model", format))
    verify(
        policy.actor.engine, agent._trainer.engine, agent.policy, kind == "masked", 10_000, seed=1
    )
    assert policy.action_space == action_space


@settings(max_examples=10, phases=[Phase.generate])
@given(SPACES, SPACES, st.sampled_from(FORMATS))
def test_agent_and_export_agree_on_any_spaces(tmp_path_factory, observations, actions, format):
    agent = shake(make_agent(observations, actions), 0.3)
    policy = load_policy(agent.export(tmp_path_factory.mktemp("any") / "model", format), seed=0)
    layout = agent.policy.interface.actions
    observations.seed(0)
    for _ in range(10):
        observation = observations.sample()
        ours, theirs = agent.act(observation, deterministic=True), policy.act(observation)
        for action in (
            ours,
            theirs,
            agent.act(observation),
            policy.act(observation, deterministic=False),
        ):
            assert actions.contains(action)
        for a, b in zip(layout.split(ours), layout.split(theirs), strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("trained_with_masks", [False, True])
def test_masks_hold_in_exports(format, trained_with_masks, tmp_path):
    agent = make_agent(action_space=spaces.Discrete(3), baseline="none")
    if trained_with_masks:
        agent.remember(ZERO, 0, 0, mask=[1, 0, 1])
    agent.policy.head.bias.assign([0, 1000, 1])
    policy = load_policy(agent.export(tmp_path / "model", format), seed=0)
    assert policy.act(ZERO, mask=[1, 0, 1]) == 2
    assert {policy.act(ZERO, mask=[1, 0, 1], deterministic=False) for _ in range(50)} == {0, 2}
    if trained_with_masks:
        with pytest.raises(InputError, match="mask"):
            policy.act(ZERO)
    else:
        assert policy.act(np.zeros((2, 2))).tolist() == [1, 1]


def test_a_loaded_policy_remembers_until_reset(tmp_path):
    agent = shake(make_agent(action_space=VECTOR, recurrent="gru"))
    policy = load_policy(agent.export(tmp_path / "model.tflite"))
    expected = [agent.act(ZERO + 1, deterministic=True) for _ in range(3)]
    for _ in range(2):
        np.testing.assert_allclose([policy.act(ZERO + 1) for _ in range(3)], expected, atol=1e-5)
        policy.reset()


def test_the_savedmodels_signatures(tmp_path):
    agent = shake(make_agent())
    signatures = tf.saved_model.load(str(agent.export(tmp_path / "model"))).signatures
    assert set(signatures) == {"serving_default", "sample", "sample_rows"}
    batch = tf.zeros((5000, 2))
    greedy = signatures["serving_default"](observation=batch)
    assert set(greedy) == {"action", "action_probabilities"}
    chance = float(agent.distribution(ZERO).prob(1))
    assert float(greedy["action_probabilities"][0, 1]) == pytest.approx(chance)
    first, again, other = (
        signatures["sample"](observation=batch, seed=tf.constant(seed, tf.int64))["action"].numpy()
        for seed in (1, 1, 2)
    )
    assert first.tolist() == again.tolist() != other.tolist()
    assert first.mean() == pytest.approx(chance, abs=0.03)
    seeds = tf.range(5000, dtype=tf.int64)
    by_row = signatures["sample_rows"](observation=batch, seeds=seeds)["action"].numpy()
    assert by_row.mean() == pytest.approx(chance, abs=0.03)
    alone = signatures["sample_rows"](observation=batch[:40], seeds=seeds[60:100])["action"]
    assert alone.numpy().tolist() == by_row[60:100].tolist()  # Whatever else is in the batch.


def test_a_savedmodel_holds_its_weights_once(tmp_path):
    agent = make_agent(hidden_sizes=(400, 400))
    size = (agent.export(tmp_path / "model") / "saved_model.pb").stat().st_size
    assert 1 < size / (4 * agent.policy.count_params()) < 1.3


def test_exports_run_without_this_package(tmp_path):
    agent = shake(make_agent(action_space=spaces.Discrete(5, start=10)))
    expected = agent.act(ZERO + 1, deterministic=True)
    for format in FORMATS:
        agent.export(tmp_path / f"model.{format}")
    script = """
import sys
sys.modules["tfreinforce"] = None
import numpy as np, onnxruntime, tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
x = np.ones((1, 2), np.float32)
print(tf.saved_model.load("model.savedmodel").signatures["serving_default"](observation=x)["action"].numpy())
print(Interpreter("model.tflite").get_signature_runner("serving_default")(observation=x)["action"])
print(onnxruntime.InferenceSession("model.onnx").run(["action"], {"observation": x})[0])
"""
    result = python("-c", script, cwd=tmp_path)
    assert result.stdout.split() == [f"[{expected}]"] * 3
    assert "onnxruntime" not in result.stderr
    words = (
        "run --dir model.savedmodel --tag_set serve --signature_def serving_default --input_exprs"
    )
    tool = "tensorflow.python.tools.saved_model_cli"
    shown = python("-m", tool, *words.split(), "observation=[[1.0,1.0]]", cwd=tmp_path).stdout
    assert f"key action:\n[{expected}]" in shown

    script = "import sys, tfreinforce\n"
    script += "actions = [tfreinforce.load_policy(path).act([1, 1]) for path in sys.argv[1:]]\n"
    script += "print(*actions, 'tensorflow' in sys.modules)"
    result = python("-c", script, "model.tflite", "model.onnx", cwd=tmp_path)
    assert (result.stdout, result.stderr) == (f"{expected} {expected} False\n", "")


@pytest.mark.parametrize("format", ["savedmodel", "tflite"])
def test_a_wrong_export_is_discarded_and_the_old_one_kept(format, tmp_path, monkeypatch):
    agent, path = make_agent(), tmp_path / "model"
    for bias in ([1, 0], [0, 1]):  # The second export replaces the first.
        agent.policy.head.bias.assign(bias)
        agent.export(path, format)
    agent.policy.head.bias.assign([1, 0])
    monkeypatch.setattr(ProgramEngine, "run", lambda _, obs, *__: [np.ones(len(obs[0]), int)])
    with pytest.raises(ExportError, match="does not act as the agent does"):
        agent.export(path, format)
    assert load_policy(path).act(ZERO) == 1
    assert list(tmp_path.iterdir()) == [path]


def test_an_export_replaces_nothing_else(tmp_path):
    agent = make_agent()
    (tmp_path / "notes.txt").write_text("mine")
    for path, format in [
        (tmp_path, "savedmodel"),
        (tmp_path, "onnx"),
        (tmp_path / "notes.txt", "tflite"),
    ]:
        with pytest.raises(InputError, match="left as it is"):
            agent.export(path, format)
    with pytest.raises(InputError, match="not an export"):
        load_policy(tmp_path / "notes.txt")
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_statistics_kept_by_the_env_block_the_export(tmp_path):
    env = gym.wrappers.NormalizeObservation(gym.make("CartPole-v1"))
    ReinforceAgent(env).save(tmp_path / "agent")
    with pytest.raises(InputError, match="NormalizeObservation"):
        ReinforceAgent.load(tmp_path / "agent").export(tmp_path / "model")


@pytest.mark.parametrize("format", FORMATS)
def test_an_export_carries_nothing_private(format, tmp_path):
    env = EnvDescription("tests.toy_envs:Ledger", {"key": "made-up-secret", "length": 3})
    network = keras.layers.Lambda(lambda x: x + len("made-up-secret"))
    ReinforceAgent(env, network=network).export(tmp_path / "model", format)
    content = b"".join(files(tmp_path).values())
    assert not any(word.encode() in content for word in ("made-up", "__lambda__", str(tmp_path)))
    assert load_policy(tmp_path / "model").metadata["env"]["withheld"] == ["key", "length"]


def test_exporting_again_keeps_the_users_files(tmp_path):
    path = make_agent().export(tmp_path / "model [1]*")
    mine = [path / "assets.extra/tf_serving_warmup_requests", path / "README"]
    for file in mine:
        file.write_text("mine")
    make_agent(seed=5).export(path)
    assert [file.read_text() for file in mine] == ["mine", "mine"]
    assert load_policy(path).metadata["options"]["seed"] == 5
