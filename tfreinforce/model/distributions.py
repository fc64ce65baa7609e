"""From a network's outputs to a distribution over each kind of action."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np
import tensorflow as tf
from gymnasium import spaces
from tensorflow_probability import distributions as tfd

from tfreinforce.model import numerics
from tfreinforce.model.features import flatten, reshape
from tfreinforce.spaces.layout import Layout
from tfreinforce.spaces.leaves import FLOAT32_MAX, BoxLeaf, ChoiceLeaf

FORBIDDEN = -1e9  # A logit. With −inf, entropy and gradients would be NaN.
MIN_STD = 1e-3  # Of half the range: below it, rounding an action would change its density.
NOISE_LENGTH, MIN_AUTO_STD = 0.8, 0.25
MAX_RANGE = 1e9  # Wider bounds stand for "none", and say nothing about the scale.


class Choices:
    """Independent categorical choices, from logits of shape [batch, leaf.width]."""

    def __init__(self, leaf: ChoiceLeaf, logits: tf.Tensor) -> None:
        self._leaf, self._logits = leaf, logits
        # Choices of like size share a padded table, so that padding at most doubles the work.
        sizes = np.ceil(np.log2(leaf.counts))
        if leaf.size * leaf.counts.max() <= 2 * leaf.width:
            sizes[:] = 0
        self._groups = [np.flatnonzero(sizes == size) for size in np.unique(sizes)]

    def draw(self, noise: tf.Tensor) -> tf.Tensor:
        """The Gumbel-max trick."""
        codes = [tf.argmax(table, -1) for table in self._tables(self._logits + noise)]
        if len(codes) > 1:
            order = np.argsort(np.concatenate(self._groups))
            codes = [tf.gather(tf.concat(codes, 1), order, axis=1)]
        chosen = reshape(codes[0], self._leaf.shape)
        return chosen + self._leaf.low if self._leaf.low.any() else chosen

    def log_prob(self, actions: tf.Tensor, portable: bool = False) -> tf.Tensor:
        if self._logits.shape[1] is None:  # Any number of items.
            picked = tf.one_hot(actions - self._leaf.low, tf.shape(self._logits)[1])
            return _total([picked * tf.nn.log_softmax(self._logits)])
        codes = tf.reshape(actions - self._leaf.low, [-1, self._leaf.size])
        terms = []
        for group, choices in zip(self._groups, self.elements(), strict=True):
            own = codes if len(self._groups) == 1 else tf.gather(codes, group, axis=1)
            picked = tf.one_hot(own, int(self._leaf.counts[group].max()))
            # Categorical.log_prob gives the same, at several times the cost for unknown batches.
            terms.append(flatten(picked) * flatten(tf.nn.log_softmax(choices.logits)))
        return _total(terms)

    def elements(self) -> list[tfd.Distribution]:
        return [tfd.Categorical(table, dtype=tf.int64) for table in self._tables(self._logits)]

    def whole(self, single: bool) -> tfd.Distribution:
        """With the leaf's shape as its event, and the space's own values as outcomes."""
        leaf, logits = self._leaf, self._table(self._logits)
        family = partial(tfd.Categorical, dtype=tf.int64)
        if leaf.low.any():
            first = int(leaf.low.min())
            outcomes = np.arange(first, leaf.high.max() + 1)
            codes = outcomes - leaf.low[..., None]
            inside = (codes >= 0) & (outcomes <= leaf.high[..., None])
            element = np.arange(leaf.size).reshape(leaf.shape)[..., None]
            columns = np.where(inside, element * leaf.counts.max() + codes, 0)
            logits = tf.where(inside, tf.gather(flatten(logits), columns, axis=1), FORBIDDEN)
            family = partial(tfd.FiniteDiscrete, outcomes)
        return _independent(family(logits[0] if single else logits), leaf.shape)

    def probabilities(self) -> tf.Tensor:
        """[batch, *shape, most options], or the chance of a 1 for MultiBinary."""
        probabilities = tf.nn.softmax(self._table(self._logits))
        binary = isinstance(self._leaf.space, spaces.MultiBinary)
        return tf.gather(probabilities, 1, axis=-1) if binary else probabilities

    def _tables(self, flat: tf.Tensor) -> list[tf.Tensor]:
        if len(self._groups) == 1:
            return [self._table(flat)]
        return [self._padded(flat, group) for group in self._groups]

    def _table(self, flat: tf.Tensor) -> tf.Tensor:
        """[batch, *shape, most options]"""
        leaf = self._leaf
        if not leaf.shape:
            return flat
        if leaf.counts.min() < leaf.counts.max():
            flat = self._padded(flat, np.arange(leaf.size))
        return reshape(flat, (*leaf.shape, int(leaf.counts.max())))

    def _padded(self, flat: tf.Tensor, elements: np.ndarray) -> tf.Tensor:
        """[batch, elements, most options]; what an element lacks can never be chosen."""
        counts = self._leaf.counts
        options = np.arange(counts[elements].max())
        inside = options < counts[elements, None]
        columns = inside * ((np.cumsum(counts) - counts)[elements, None] + options)
        padding = np.where(inside, 0, 4 * FORBIDDEN).astype(np.float32)
        gathered = reshape(tf.gather(flat, columns.ravel(), axis=1), columns.shape)
        return gathered * inside.astype(np.float32) + padding


class ClippedNormal:
    """Normal draws, clipped to a Box and rounded if it holds integers.

    `means` and `stds` are [batch, leaf.size], in units that put finite bounds at ±1.
    """

    def __init__(self, leaf: BoxLeaf, means: tf.Tensor, stds: tf.Tensor) -> None:
        self._leaf, self._means, self._stds = leaf, means, stds
        self._low, self._high = float32_bounds(leaf)
        self._integers = leaf.native.kind != "f"
        self._free = (self._low < self._high).astype(np.float32)
        self._centre, self._scale = _units(leaf)

    def draw(self, noise: tf.Tensor) -> tf.Tensor:
        actions = self._centre + self._scale * (self._means + self._stds * noise)
        if self._integers:
            actions = tf.round(actions)
        return reshape(tf.minimum(tf.maximum(actions, self._low), self._high), self._leaf.shape)

    def log_prob(self, actions: tf.Tensor, portable: bool = False) -> tf.Tensor:
        """An action on a bound stands for all draws beyond it, and gets their probability."""
        actions = flatten(actions)
        at_low, at_high = actions <= self._low, actions >= self._high
        z = ((actions - self._centre) / self._scale - self._means) / self._stds
        standard = tfd.Normal(0.0, 1.0)
        log_cdf = numerics.portable_log_cdf if portable else numerics.log_cdf
        half = 0.5 / (self._scale * self._stds) if self._integers else 0.0
        tail = log_cdf(tf.where(at_low, z, -z) + half)
        inner = standard.log_prob(z) - tf.math.log(self._stds * self._scale)
        if self._integers:
            # The interval around z, mirrored into the lower tail where Φ keeps its precision.
            # One too narrow for that has its density as its probability.
            wide = tf.maximum(half, 0.01)
            upper, lower = log_cdf(wide - tf.abs(z)), log_cdf(-wide - tf.abs(z))
            interval = upper + tf.math.log(1 - tf.exp(tf.minimum(lower - upper, -1e-6)))
            inner = tf.where(half > 0.01, interval, inner)
        return tf.reduce_sum(tf.where(at_low | at_high, tail, inner) * self._free, 1)

    def elements(self) -> list[tfd.Distribution]:
        return [tfd.Normal(self._means, self._stds)]

    def whole(self, single: bool) -> tfd.Distribution:
        """With the leaf's shape as its event, in the space's own units, before clipping."""
        shape = self._leaf.shape
        flat = (self._centre + self._scale * self._means, self._scale * self._stds)
        means, stds = (tf.reshape(x, shape if single else (-1, *shape)) for x in flat)
        return _independent(tfd.Normal(means, stds), shape)


class ActionDistribution:
    """π(·|s) for a batch: independent leaves.

    `outputs` has `leaf.width` logits or means for each leaf, then a raw deviation for each mean.
    """

    def __init__(self, layout: Layout, outputs: tf.Tensor, mask: tf.Tensor | None) -> None:
        self._layout, self._widths = layout, [leaf.width for leaf in layout.leaves]
        boxes = [leaf.width for leaf in layout.leaves if isinstance(leaf, BoxLeaf)]
        choices = [leaf.width for leaf in layout.leaves if isinstance(leaf, ChoiceLeaf)]
        columns = _split(outputs, self._widths + boxes)
        stds = iter(columns[len(self._widths) :])
        masks = iter(() if mask is None else _split(mask, choices))
        self.parts: list[Choices | ClippedNormal] = []
        for leaf, own in zip(layout.leaves, columns, strict=False):
            if isinstance(leaf, BoxLeaf):
                self.parts.append(ClippedNormal(leaf, own, numerics.softplus(next(stds)) + MIN_STD))
            elif isinstance(leaf, ChoiceLeaf):
                logits = own if mask is None else tf.where(next(masks), own, FORBIDDEN)
                self.parts.append(Choices(leaf, logits))

    def draw(self, noise: tf.Tensor) -> list[tf.Tensor]:
        pairs = zip(self.parts, _split(noise, self._widths), strict=True)
        return [part.draw(own) for part, own in pairs]

    def log_prob(self, actions: Sequence[tf.Tensor], portable: bool = False) -> tf.Tensor:
        """If `portable`, in ops that LiteRT and ONNX have."""
        pairs = zip(self.parts, actions, strict=True)
        return tf.add_n([part.log_prob(action, portable) for part, action in pairs])

    def entropy(self) -> tf.Tensor:
        return _total([each.entropy() for each in self._elements()])

    def spread_of_choices(self) -> list[tf.Tensor]:
        """Their entropy, the most that their masks allow, and the mean log-probability of the
        allowed options. Each is summed over the choices and the batch."""
        rows = [tf.zeros(3)]
        for each in (x for x in self._elements() if isinstance(x, tfd.Categorical)):
            allowed = tf.cast(each.logits > FORBIDDEN / 2, tf.float32)
            options = tf.maximum(tf.reduce_sum(allowed, -1), 1)
            log_probs = tf.reduce_sum(allowed * tf.nn.log_softmax(each.logits), -1)
            terms = (each.entropy(), tf.math.log(options), log_probs / options)
            rows.append(tf.stack(list(map(tf.reduce_sum, terms))))
        return list(tf.unstack(tf.add_n(rows)))

    def kl_divergence(self, other: ActionDistribution) -> tf.Tensor:
        pairs = zip(self._elements(), other._elements(), strict=True)
        return _total([a.kl_divergence(b) for a, b in pairs])

    def whole(self, single: bool) -> tfd.Distribution:
        """As users get it: one distribution, nested like the action space."""
        parts = [part.whole(single) for part in self.parts]
        return self._layout.join(parts, tfd.JointDistributionNamed, _joint_tuple)

    def _elements(self) -> list[tfd.Distribution]:
        return [each for part in self.parts for each in part.elements()]


def in_half_ranges(layout: Layout, outputs: tf.Tensor) -> tf.Tensor:
    """Logits and means, with the means taken from their space's units into `ClippedNormal`'s."""
    units = [
        _units(leaf) if isinstance(leaf, BoxLeaf) else (np.zeros(leaf.width), np.ones(leaf.width))
        for leaf in layout.leaves
    ]
    centre, scale = (np.concatenate(x).astype(np.float32) for x in zip(*units, strict=True))
    return (outputs - centre) / scale


def raw_std(std: float | str, elements: int, share: float = 1.0) -> float:
    """The network output that gives that share of this deviation. With "auto", the noise has about
    the same length however many `elements` share it: many at full noise only flail."""
    if isinstance(std, str):
        std = max(NOISE_LENGTH / elements**0.5, MIN_AUTO_STD)
    return float(np.log(np.expm1(share * std - MIN_STD)))


def float32_bounds(leaf: BoxLeaf) -> tuple[np.ndarray, np.ndarray]:
    """Flat and finite, and rounded inward so that a clipped action is within the true bounds."""
    bounds = []
    for exact, inward in ((leaf.low.ravel(), 1), (leaf.high.ravel(), -1)):
        largest = min(FLOAT32_MAX, float(np.finfo(leaf.native).max)) if _real(leaf) else FLOAT32_MAX
        near = np.clip(exact.astype(float), -largest, largest).astype(np.float32)
        # Python compares a float with a 64-bit integer exactly; NumPy does not.
        pairs = zip(near.tolist(), exact.tolist(), strict=True)
        outside = [a < b if inward > 0 else a > b for a, b in pairs]
        bounds.append(np.where(outside, np.nextafter(near, np.float32(inward * np.inf)), near))
    return np.minimum(*bounds), bounds[1]


def _units(leaf: BoxLeaf) -> tuple[np.ndarray, np.ndarray]:
    """The centre and half the range of each value, where it has them."""
    low, high = (bound.astype(float) for bound in float32_bounds(leaf))
    if not _real(leaf):  # Gives the values on the bounds a whole interval too.
        low, high = low - 0.5, high + 0.5
    bounded = high - low <= MAX_RANGE
    centre = np.where(bounded, (low + high) / 2, np.clip(0, low + 1, high - 1))
    scale = np.where(bounded & (low < high), (high - low) / 2, 1)
    return centre.astype(np.float32), scale.astype(np.float32)


def _real(leaf: BoxLeaf) -> bool:
    return leaf.native.kind == "f"


def _split(columns: tf.Tensor, widths: list[int]) -> list[tf.Tensor]:
    if len(widths) == 1:
        return [columns]
    if columns.dtype == tf.bool:  # LiteRT can slice these, but not split them.
        return [columns[:, a:b] for a, b in pairwise(np.cumsum([0, *widths]).tolist())]
    return list(tf.split(columns, widths, axis=1))


def _total(elements: list[tf.Tensor]) -> tf.Tensor:
    return tf.add_n([tf.reduce_sum(x, list(range(1, x.shape.rank))) for x in elements])


def _joint_tuple(parts: list[tfd.Distribution]) -> tfd.Distribution:
    return tfd.JointDistributionSequential(tuple(parts))


def _independent(elements: tfd.Distribution, shape: tuple[int, ...]) -> tfd.Distribution:
    return tfd.Independent(elements, len(shape)) if shape else elements
