import json

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import given

from tests.strategies import SPACES
from tests.support import TWO, VECTOR, make_agent
from tfreinforce import InputError
from tfreinforce.spaces.interface import Interface
from tfreinforce.spaces.layout import Layout
from tfreinforce.spaces.serialization import space_from_json, space_to_json


@given(SPACES)
def test_a_space_survives_json(space):
    assert space_from_json(json.loads(json.dumps(space_to_json(space), allow_nan=False))) == space


@given(SPACES)
def test_values_survive_reading_and_writing(space):
    layout = Layout(space, "action")
    space.seed(0)
    values = [space.sample() for _ in range(3)]
    for value, stacked in zip(values, layout.unstack(layout.stack(values)), strict=True):
        written = layout.write(layout.read(value))
        assert space.contains(written)
        assert data_equivalence(written, stacked, exact=True)
        for a, b in zip(layout.split(value), layout.split(written), strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.float64, np.int64, np.uint8, bool, list])
def test_observations_of_any_numeric_type_are_read(dtype):
    value = [1, 0] if dtype is list else np.array([1, 0], dtype)
    for space in (VECTOR, spaces.Box(0, 9, (2,), np.uint8), spaces.MultiBinary(2)):
        assert Layout(space, "observation").read(value)[0].tolist() == [[1, 0]]


def test_keys_may_come_in_any_order_and_wrong_ones_are_named():
    layout = Layout(spaces.Dict(b=TWO, a=spaces.Dict(y=TWO, x=TWO)), "observation")
    one = layout.read({"b": 0, "a": {"y": 1, "x": 0}})
    assert one == layout.read({"a": {"x": 0, "y": 1}, "b": 0}) == [0, 1, 0]
    with pytest.raises(InputError, match=r"observation\['a'\] is missing the key 'x'"):
        layout.read({"b": 0, "a": {"y": 1}})
    with pytest.raises(InputError, match="has the key 'c'"):
        layout.read({"b": 0, "a": {"y": 1, "x": 0}, "c": 1})


@pytest.mark.parametrize(
    "leaf",
    [
        spaces.Text(5),
        spaces.Sequence(TWO),
        spaces.OneOf([TWO]),
        spaces.Graph(VECTOR, None),
        spaces.Space(),
    ],
)
def test_other_spaces_are_refused_by_name(leaf):
    named = rf"observation\['note'\] is a {type(leaf).__name__} space.*TransformObservation"
    with pytest.raises(InputError, match=named):
        make_agent(spaces.Dict(x=VECTOR, note=leaf))
    with pytest.raises(InputError, match="TransformAction"):
        make_agent(action_space=leaf)


def test_absurd_spaces_are_refused_at_once():
    deep = TWO
    for _ in range(40):
        deep = spaces.Tuple([deep])
    for space, message in [
        (deep, "nested"),
        (spaces.Discrete(10**12), "one-hot"),
        (spaces.Tuple([]), "1 to"),
    ]:
        with pytest.raises(InputError, match=message):
            make_agent(space)


@pytest.mark.parametrize(
    "mask", [[1, 0, 0, 1, 1], ([1, 0], np.array([0, 1, 1])), [[1, 0], [0, 1, 1]]]
)
def test_multidiscrete_masks_may_be_flat_or_in_parts(mask):
    interface = Interface(VECTOR, spaces.MultiDiscrete([2, 3]))
    assert interface.read_mask(mask, [np.zeros((1, 2))]).tolist() == [[1, 0, 0, 1, 1]]
