"""From an observation's leaves to what a network reads."""

import math
from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf
from gymnasium import spaces

from tfreinforce.model.images import Background, channels_last, some_frames
from tfreinforce.spaces.images import image_shape, is_grid, is_image
from tfreinforce.spaces.interface import MASK_KEY
from tfreinforce.spaces.layout import Layout
from tfreinforce.spaces.leaves import BoxLeaf, ChoiceLeaf, Leaf

CLIP = 5.0  # Standard deviations.


class Normalizer(keras.layers.Layer):
    """Standardises each column by the mean and deviation of all observations learned from.

    Until it has statistics, it changes nothing.
    """

    def __init__(self, width: int) -> None:
        super().__init__(name="normalizer", dtype="float32")
        # LiteRT has no float64, so the mean is kept as the sum of two float32 numbers.
        self.mean, self.mean_remainder, self.std = (
            self.add_weight((width,), initializer, trainable=False, name=name)
            for name, initializer in (("mean", "zeros"), ("remainder", "zeros"), ("std", "ones"))
        )
        self.count = self.add_weight((1,), "zeros", trainable=False, name="count")
        self.built = True

    def call(self, columns: tf.Tensor, which: slice | None = None) -> tf.Tensor:
        mean, std = (x[which] if which else x for x in (self.mean, self.std))
        scaled = (columns - mean) / (tf.abs(std) + 1e-20)
        limit = tf.maximum(1e-20 / self.count, CLIP)  # Infinite while the count is 0.
        return tf.maximum(tf.minimum(scaled, limit), -limit)

    def update(self, columns: tf.Tensor, weight: tf.Tensor | float) -> None:
        """Merge a batch into the statistics (Chan, Golub and LeVeque's rule), in float64.
        Each row counts `weight` times."""
        batch, high, low, std, count = (
            tf.cast(x, tf.float64)
            for x in (columns, self.mean, self.mean_remainder, self.std, self.count)
        )
        batch_mean, batch_variance = tf.nn.moments(batch, axes=[0])
        rows = tf.cast(weight, tf.float64) * tf.cast(tf.shape(batch)[0], tf.float64)
        share = tf.math.divide_no_nan(rows, tf.abs(count) + rows)
        shift = batch_mean - (high + low)
        mean = high + low + share * shift
        variance = (1 - share) * (std**2 + share * shift**2) + share * batch_variance
        rounded = tf.cast(mean, tf.float32)
        self.mean.assign(rounded)
        self.mean_remainder.assign(tf.cast(mean - tf.cast(rounded, tf.float64), tf.float32))
        self.std.assign(tf.cast(tf.sqrt(variance), tf.float32))
        self.count.assign(tf.cast(count + rows, tf.float32))


class Encoder(keras.layers.Layer):
    """Gives a list of float32 features: one vector if any leaf is not an image, then images.

    The vector is the Box values, normalised, followed by the choices, one-hot. Images have
    their channels last, and their background taken off. A space that is one Box keeps its shape.
    """

    def __init__(
        self, layout: Layout, normalize: bool, plain: bool = False, grids: bool = False
    ) -> None:
        """With `grids`, those count as images, unless it is `plain`."""
        super().__init__(name="encoder", dtype="float32", autocast=False)
        self.layout = layout
        leaves, grids = layout.leaves, grids and not plain
        self._images = tuple(
            i for i, x in enumerate(leaves) if is_image(x) or (grids and is_grid(x))
        )
        others = [index for index in range(len(leaves)) if index not in self._images]
        self._boxes = tuple(i for i in others if isinstance(leaves[i], BoxLeaf))
        self._choices = tuple(i for i in others if i not in self._boxes)
        width = sum(leaves[index].size for index in self._boxes)
        self.normalizer = Normalizer(width) if normalize and width else None
        images = [leaves[index] for index in self._images]
        self.backgrounds = list(map(Background, images)) if normalize and not plain else []
        self.images, self.is_plain = len(images), plain
        self.shapes = list(map(image_shape, images))
        if others:
            width += sum(_width(leaves[index]) for index in self._choices)
            whole = isinstance(layout.space, spaces.Box) and layout.space.shape
            self.shapes = [whole or (width,), *self.shapes]
        self.built = True

    def call(self, observations: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        columns = [_encode_choice(self.layout.leaves[i], observations[i]) for i in self._choices]
        if (numbers := self._numbers(observations)) is not None:
            columns.insert(0, self.normalizer.call(numbers) if self.normalizer else numbers)
        vector = [reshape(tf.concat(columns, 1), self.shapes[0])] if columns else []
        return vector + [self._image(index, observations) for index in self._images]

    def leaf(self, index: int, observations: Sequence[tf.Tensor]) -> tf.Tensor:
        """One leaf in its own shape: an image or real numbers as in `call`, and others as given."""
        leaf, values = self.layout.leaves[index], observations[index]
        if is_image(leaf):
            return self._image(index, observations)
        if not self.normalizer or is_given_raw(leaf) or index not in self._boxes:
            return values
        return reshape(self.normalizer.call(flatten(values), self._columns(index)), leaf.shape)

    def moments(self, index: int) -> tuple[np.ndarray, np.ndarray] | None:
        """The mean and deviation of a leaf's values, if it is standardised by now."""
        normalizer = self.normalizer
        if not normalizer or index not in self._boxes or not normalizer.count.numpy().any():
            return None
        columns = self._columns(index)
        return normalizer.mean.numpy()[columns], normalizer.std.numpy()[columns]

    def counts(self) -> list[keras.Variable]:
        """How many observations are behind each of the statistics that may still move."""
        return [x.count for x in (self.normalizer, *self.backgrounds) if x and x.trainable]

    def is_far_from_standard(self, observations: Sequence[np.ndarray]) -> bool:
        numbers = (observations[index] for index in self._boxes)
        return bool(self.backgrounds) or any(np.abs(x).max() > CLIP for x in numbers)

    def update(self, observations: Sequence[tf.Tensor], weight: tf.Tensor | float = 1.0) -> None:
        if self.normalizer and self.normalizer.trainable:
            self.normalizer.update(self._numbers(observations), weight)
        for index, background in zip(self._images, self.backgrounds, strict=False):
            if background.trainable:
                frames = some_frames(observations[index])
                background.update(channels_last(self.layout.leaves[index], frames), weight)

    def _image(self, index: int, observations: Sequence[tf.Tensor]) -> tf.Tensor:
        leaf = self.layout.leaves[index]
        pixels = channels_last(leaf, observations[index])
        if not self.backgrounds:
            return pixels * (1 / float(leaf.high.max()))
        return self.backgrounds[self._images.index(index)].call(pixels)

    def _columns(self, index: int) -> slice:
        leaves = self.layout.leaves
        start = sum(leaves[i].size for i in self._boxes if i < index)
        return slice(start, start + leaves[index].size)

    def _numbers(self, observations: Sequence[tf.Tensor]) -> tf.Tensor | None:
        parts = [flatten(tf.cast(observations[index], tf.float32)) for index in self._boxes]
        return tf.concat(parts, 1) if parts else None


def reshape(x: tf.Tensor, shape: Sequence[int]) -> tf.Tensor:
    """Reshape behind the batch axis. An op that does nothing would still cost when acting."""
    return x if x.shape[1:] == tuple(shape) else tf.reshape(x, [-1, *shape])


def flatten(x: tf.Tensor) -> tf.Tensor:
    return x if x.shape.rank == 2 else reshape(x, [math.prod(x.shape[1:])])


def is_given_raw(leaf: Leaf) -> bool:
    """Whether a named input gets it unchanged, since it may hold ids or is a mask."""
    return not is_image(leaf) and (leaf.native.kind != "f" or leaf.path[:1] == (MASK_KEY,))


def is_numbers(leaf: Leaf) -> bool:
    return isinstance(leaf, BoxLeaf) and not is_image(leaf)


def _width(leaf: Leaf) -> int:
    return leaf.size if isinstance(leaf.space, spaces.MultiBinary) else leaf.width


def _encode_choice(leaf: Leaf, values: tf.Tensor) -> tf.Tensor:
    assert isinstance(leaf, ChoiceLeaf)
    if isinstance(leaf.space, spaces.MultiBinary):
        return flatten(tf.cast(values, tf.float32))
    codes = flatten(tf.cast(values - leaf.low, tf.int32))
    # Each column asks whether its element has its code, which suits counts of any mix.
    if leaf.size > 1:
        codes = tf.gather(codes, np.repeat(np.arange(leaf.size), leaf.counts), axis=1)
    wanted = np.concatenate([np.arange(count, dtype=np.int32) for count in leaf.counts])
    return tf.cast(tf.equal(codes, wanted), tf.float32)
