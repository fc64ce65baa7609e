"""The arrangements that keep cost level give the same numbers as the plain ones."""

import gc

import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import ZERO, make_agent, weights
from tfreinforce.acting import direct
from tfreinforce.learning import graphs
from tfreinforce.model import recurrence
from tfreinforce.model.distributions import ActionDistribution
from tfreinforce.model.networks import chunks
from tfreinforce.model.recurrence import Recurrence
from tfreinforce.model.tracing import Form
from tfreinforce.spaces.layout import Layout


@settings(max_examples=25)
@given(st.lists(st.sampled_from([1, 2, 3, 5, 40]), min_size=1, max_size=12))
def test_uneven_choices_are_independent_softmaxes_with_little_padding(counts):
    logits = np.random.default_rng(0).normal(size=(1, sum(counts))).astype(np.float32)
    pi = ActionDistribution(
        Layout(spaces.MultiDiscrete(counts), "action"), tf.constant(logits), None
    )
    logs = [x - np.log(np.exp(x).sum()) for x in np.split(logits[0], np.cumsum(counts)[:-1])]
    (greedy,) = pi.draw(tf.zeros_like(logits))
    assert greedy.numpy()[0].tolist() == [x.argmax() for x in logs]
    assert float(pi.log_prob([greedy])[0]) == pytest.approx(sum(map(max, logs)), abs=1e-4)
    assert float(pi.entropy()[0]) == pytest.approx(-sum(np.exp(x) @ x for x in logs), abs=1e-4)
    assert sum(tf.size(x.logits) for x in pi.parts[0].elements()) <= 2 * sum(counts)


@pytest.mark.parametrize("lengths", [[3, 5, 1], [1] * 20 + [12] + [2, 1] * 9])
def test_unrolling_is_stepping_whether_or_not_segments_share_rows(lengths):
    cell, generator = Recurrence("lstm", 2), np.random.default_rng(0)
    inputs = generator.normal(size=(sum(lengths), 2)).astype(np.float32)
    states, expected = generator.normal(size=(len(lengths), 4)).astype(np.float32), []
    for state, length in zip(states[:, None], lengths, strict=True):
        for _ in range(length):
            state = cell.call(inputs[None, len(expected)], tf.constant(state))
            expected.append(state[0])
    for packed in (False, True):
        with Form(packed=packed).traced():
            unrolled = cell.unroll(tf.constant(inputs), tf.constant(lengths), tf.constant(states))
        np.testing.assert_allclose(unrolled, expected, atol=1e-5)


def test_a_ragged_batch_gives_the_same_update_when_packed(monkeypatch):
    agents, lengths = [], np.array([1] * 30 + [40])
    for limit in (1000, recurrence.MAX_PADDING):
        monkeypatch.setattr(recurrence, "MAX_PADDING", limit)
        agents.append(make_agent(recurrent="gru", optimizer="sgd", learning_rate=1))
        for step in range(lengths.sum()):
            agents[-1].remember([np.sin(step), 1], step % 2, step % 3, step < 30)
        agents[-1].learn()
    assert recurrence.needs_packing(lengths)
    np.testing.assert_allclose(*map(weights, agents), atol=1e-5)


def learn_once(agent):
    for step in range(4):
        agent.remember(ZERO + step, step % 2, step)
    agent.learn()
    return agent


def test_a_direct_call_gives_the_same_update_and_leaves_the_threads_limit(monkeypatch):
    usual = direct.get_parallelism()
    small = learn_once(make_agent())
    assert direct.get_parallelism() == usual > 1
    monkeypatch.setattr(graphs, "MAX_SMALL_WEIGHTS", 0)
    plain = learn_once(make_agent())
    np.testing.assert_allclose(weights(small), weights(plain), atol=1e-5)
    assert small.value(ZERO) == pytest.approx(plain.value(ZERO), abs=1e-5)


def test_a_dropped_agents_kernels_go_and_others_learn_on(monkeypatch):
    removed, remove = [], direct.context.remove_function
    monkeypatch.setattr(direct.context, "remove_function", lambda x: remove(x) or removed.append(x))
    kept, dropped = (learn_once(make_agent(optimizer="sgd", baseline="none")) for _ in range(2))
    expected = learn_once(dropped).policy.get_weights()
    del dropped, removed[:]
    gc.collect()
    np.testing.assert_equal(learn_once(kept).policy.get_weights(), expected)
    assert any("StatefulPartitionedCall" in str(name) for name in removed)


def test_images_in_chunks_give_the_same_update(monkeypatch):
    space = spaces.Box(0, 255, (24, 24, 1), np.uint8, seed=0)
    images, agents = [space.sample() for _ in range(7)], []
    for limit in (chunks.CHUNK_BYTES, 2 * 4 * 24 * 24):
        monkeypatch.setattr(chunks, "CHUNK_BYTES", limit)
        agents.append(make_agent(space, optimizer="sgd", learning_rate=1))
        for reward, image in enumerate(images):
            agents[-1].remember(image, reward % 2, reward)
        agents[-1].learn()
    assert chunks.chunks_for(7, [space.shape]) == 4
    np.testing.assert_allclose(*map(weights, agents), atol=1e-5)
