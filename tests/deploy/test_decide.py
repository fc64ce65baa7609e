"""An action with its log-probability, from the agent and from each export."""

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from tests.support import ROOT, ZERO, make_agent, shake
from tfreinforce import InputError, load_policy
from tfreinforce.model.numerics import log_cdf, portable_log_cdf

MIXED = spaces.Dict(
    a=spaces.Discrete(3, start=1), b=spaces.Box(-1, 1, (2,)), c=spaces.Box(0, 4, (1,), np.int64)
)


@given(st.floats(-12, 12))
def test_both_forms_of_the_normal_tail_agree(z):
    z = tf.constant(z)
    assert float(portable_log_cdf(z)) == pytest.approx(float(log_cdf(z)), rel=1e-5, abs=1e-5)


@pytest.mark.parametrize("kind", [None, "savedmodel", "tflite", "onnx"])
def test_the_log_probability_is_that_of_the_loss(kind, tmp_path):
    agent, mask = shake(make_agent(action_space=MIXED, initial_std=1), 0.2), [1, 0, 1]
    policy = load_policy(agent.export(tmp_path / "policy", kind), seed=0) if kind else agent
    decisions = [policy.decide(ZERO, mask=mask) for _ in range(30)]
    assert {action["a"] for action, _ in decisions} == {1, 3}
    assert any(abs(action["b"]).max() == 1 for action, _ in decisions)
    pi = agent.policy.distribution(agent.policy(ZERO[None]), np.array([mask], bool))
    for action, log_prob in decisions:
        expected = pi.log_prob(list(map(tf.constant, agent.policy.interface.actions.read(action))))
        assert log_prob == pytest.approx(expected.numpy().item(), abs=1e-4)


def test_a_savedmodels_sample_gives_it_too(tmp_path):
    agent = shake(make_agent(recurrent="gru"))
    sample = tf.saved_model.load(agent.export(tmp_path / "policy")).signatures["sample"]
    state = np.zeros((1, 8), np.float32)
    outputs = sample(observation=ZERO[None] + 1, state=state, seed=tf.constant(0, tf.int64))
    chance = outputs["action_probabilities"][0, outputs["action"][0]]
    assert np.exp(outputs["log_prob"][0]) == pytest.approx(float(chance))
    actions, log_probs = load_policy(tmp_path / "policy").decide([ZERO + 1] * 4)
    np.testing.assert_allclose(
        np.exp(log_probs), outputs["action_probabilities"].numpy()[0, actions], 1e-5
    )


def test_an_earlier_export_says_that_it_has_none():
    policy = load_policy(ROOT / "tests/fixtures/export-format-1.tflite")
    with pytest.raises(InputError, match="Export its run or checkpoint again"):
        policy.decide(policy.observation_space.sample())
