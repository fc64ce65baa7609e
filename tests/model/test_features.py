import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from tests.support import make_agent
from tfreinforce.model.features import Encoder
from tfreinforce.spaces.layout import Layout


def encode(space, value):
    layout = Layout(space, "observation")
    return [
        x.numpy()[0]
        for x in Encoder(layout, False).call(list(map(tf.constant, layout.read(value))))
    ]


def test_choices_are_one_hot_from_their_start():
    assert encode(spaces.Discrete(19, start=2), 20)[0].tolist() == [0] * 18 + [1]
    assert encode(spaces.MultiDiscrete([2, 3], start=[5, -1]), [5, 0])[0].tolist() == [
        1,
        0,
        0,
        1,
        0,
    ]


@pytest.mark.parametrize(
    ("shape", "high", "image"),
    [
        ((7, 7, 3), 255, None),
        ((40, 40), 3, None),
        ((40, 30), 255, (40, 30, 1)),
        ((40, 30, 3), 255, (40, 30, 3)),
        ((4, 40, 30), 255, (40, 30, 4)),
        ((4, 40, 30, 3), 255, (40, 30, 12)),
    ],
)
def test_what_counts_as_a_image(shape, high, image):
    (features,) = encode(spaces.Box(0, high, shape, np.uint8), np.full(shape, high))
    assert features.shape == (image or shape)
    assert features.max() == pytest.approx(1 if image else high)


def test_statistics_match_float64_and_outputs_stay_bounded():
    agent, generator = make_agent(), np.random.default_rng(0)
    seen = np.float32([1e6, 1800] + generator.normal(size=(30, 40, 2)) * [1, 0])
    for batch in seen:
        for observation in batch:
            agent.remember(observation, 0, 1)
        agent.learn()
    normalizer, exact = agent.policy.encoder.normalizer, seen.reshape(-1, 2).astype(float)
    mean = normalizer.mean.numpy().astype(float) + normalizer.mean_remainder.numpy()
    np.testing.assert_allclose(mean, exact.mean(axis=0), rtol=1e-12)
    np.testing.assert_allclose(normalizer.std, exact.std(axis=0), rtol=1e-5)
    assert normalizer(np.float32([[-3e38, 1801], [1e6, 1800]])).numpy().tolist()[0] == [-5, 5]
