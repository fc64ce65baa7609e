"""Checks that an export acts as the agent does, on ordinary and on extreme inputs."""

import numpy as np

from tfreinforce.acting.engines import Engine
from tfreinforce.acting.noise import Noise
from tfreinforce.errors import ExportError
from tfreinforce.model.distributions import MAX_RANGE, float32_bounds
from tfreinforce.model.features import is_numbers
from tfreinforce.model.policy import Policy
from tfreinforce.spaces.interface import Interface
from tfreinforce.spaces.layout import Arrays, Maybe
from tfreinforce.spaces.leaves import BoxLeaf, ChoiceLeaf, Leaf

TOLERANCE = 1e-5  # Of a continuous action's range.
TIE = 1e-4  # A discrete choice that this much noise changes may go either way.
MAX_VALUES = 2_000_000  # Per batch of probes.
Arguments = tuple[Arrays, Maybe, Maybe, Maybe]  # Of `Engine.run`.


def verify(
    export: Engine, agent: Engine, policy: Policy, masked: bool, count: int = 256, seed: int = 0
) -> None:
    interface, generator = policy.interface, np.random.default_rng(seed)
    width = sum(leaf.width for leaf in interface.observations.leaves)
    choices = [leaf for leaf in interface.actions.leaves if isinstance(leaf, ChoiceLeaf)]
    width += sum(leaf.size * int(leaf.counts.max()) for leaf in choices)  # Their probabilities.
    batch = max(4, min(count, 512, MAX_VALUES // width))
    noise = Noise(interface.is_gumbel, seed)
    for _ in range(max(1, count // max(batch, 256))):
        observations = _probe_observations(policy, batch, generator)
        mask = _probe_mask(interface, observations, generator)
        state = None
        if interface.state_size:
            state = generator.uniform(-1, 1, (batch, interface.state_size)).astype(np.float32)
        greedy: Arguments = (observations, None, mask if masked else None, state)
        for arguments in (greedy, (observations, noise.take(batch), mask, state)):
            actual, expected = export.run(*arguments), agent.run(*arguments)
            clear = _without_ties(agent, interface, arguments, expected, generator)
            for leaf, got, wanted in zip(interface.actions.leaves, actual, expected, strict=False):
                _compare(leaf.name, got[clear], wanted[clear], _tolerance(leaf, wanted[clear]))
            if state is not None:
                _compare("next_state", actual[-1], expected[-1], 10 * TOLERANCE)


def _compare(name: str, got: np.ndarray, wanted: np.ndarray, tolerance: np.ndarray | float) -> None:
    wrong = ~(np.abs(got.astype(float) - wanted) <= tolerance)
    if wrong.any():
        raise ExportError(
            f"The export does not act as the agent does, so it was discarded: {name} is "
            f"{got[wrong][0]} where the agent gives {wanted[wrong][0]}."
        )


def _tolerance(leaf: Leaf, actions: np.ndarray) -> np.ndarray | float:
    if not isinstance(leaf, BoxLeaf):
        return 0.0
    low, high = (bound.astype(float).reshape(leaf.shape) for bound in float32_bounds(leaf))
    extent = np.where(high - low <= MAX_RANGE, high - low, 2 * np.maximum(1, np.abs(actions)))
    # No runtime can be closer than the spacing of the numbers that it gives.
    resolution = max(np.finfo(t).eps for t in (leaf.native, np.float32) if np.dtype(t).kind == "f")
    return np.asarray(TOLERANCE * extent + 2 * resolution * np.abs(actions))


def _without_ties(
    agent: Engine,
    interface: Interface,
    arguments: Arguments,
    expected: Arrays,
    generator: np.random.Generator,
) -> np.ndarray:
    observations, noise, mask, state = arguments
    batch = len(observations[0])
    clear = np.ones(batch, bool)
    for nudge in generator.normal(0, TIE, (2, batch, interface.noise_size)).astype(np.float32):
        for signed in (nudge, -nudge):
            nudged = agent.run(
                observations, signed if noise is None else noise + signed, mask, state
            )
            for leaf, a, b in zip(interface.actions.leaves, nudged, expected, strict=False):
                if leaf.native.kind != "f":
                    clear &= (a == b).reshape(batch, -1).all(axis=1)
    return clear


def _probe_observations(policy: Policy, batch: int, generator: np.random.Generator) -> Arrays:
    """Half the rows are like those seen in training; in the rest, some values are extreme."""
    arrays = []
    values: np.ndarray
    for index, leaf in enumerate(policy.interface.observations.leaves):
        shape = (batch, leaf.size)
        low, high = leaf.low.ravel(), leaf.high.ravel()
        if isinstance(leaf, ChoiceLeaf):
            values = generator.integers(low, high, shape, endpoint=True)
        elif policy.body.reads_ids(index):  # Any other value would be an error.
            first = low.astype(float).clip(0, high)
            values = np.round(generator.uniform(first, np.minimum(high, first + 1000), shape))
        elif is_numbers(leaf):
            values = generator.normal(0, 1.5, shape)
            if moments := policy.encoder.moments(index):
                values = moments[0] + moments[1] * values
            # Unnormalised, a huge input would only compare the runtimes' rounding errors.
            extremes = generator.choice([-1, 0, 1], shape) * (1e30 if moments else 10)
            values[1::2] = np.where(generator.random(shape) < 0.3, extremes, values)[1::2]
            values = _representable(values, leaf.native)
        else:
            values = _representable(generator.uniform(low, high, shape), leaf.native)
            values[0], values[1] = low, high
        arrays.append(values.astype(leaf.dtype).reshape(batch, *leaf.shape))
    return arrays


def _representable(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if dtype.kind == "b":
        return values > 0.5
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    largest = 1e30 if dtype.kind == "f" else 2**30
    low, high = max(float(limits.min), -largest), min(float(limits.max), largest)
    return np.clip(values, low, high).astype(dtype)


def _probe_mask(
    interface: Interface, observations: Arrays, generator: np.random.Generator
) -> Maybe:
    """A random mask, also written into the observations if they carry one."""
    if not interface.mask_size:
        return None
    batch = len(observations[0])
    mask = generator.random((batch, interface.mask_size)) < 0.6
    mask[:, interface.choice_starts] |= ~np.logical_or.reduceat(mask, interface.choice_starts, 1)
    column = 0
    for index in interface.mask_leaves:
        carried = observations[index].reshape(batch, -1)
        carried[:] = mask[:, column : (column := column + carried.shape[1])]
    return mask
