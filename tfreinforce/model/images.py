"""Which leaves are images, and how a network sees them."""

import math

import keras
import tensorflow as tf

from tfreinforce.spaces.interface import MASK_KEY
from tfreinforce.spaces.leaves import BoxLeaf, Leaf

MIN_IMAGE_SIDE, MIN_GRID_SIDE = 24, 8
SAMPLED_FRAMES = 16  # Of each batch, for the statistics.
MIN_CONTRAST = 0.05  # Of the pixels' range. A screen that never changes must not be blown up.


class Background(keras.layers.Layer):
    """Subtracts each pixel's mean, and scales what is left by its deviation over all pixels.

    Most screens are nearly all background, which would drown the few pixels that move. Until it
    has statistics, it changes nothing.
    """

    def __init__(self, leaf: Leaf) -> None:
        super().__init__(dtype="float32", autocast=False)
        self._top = float(leaf.high.max())
        self.mean = self.add_weight(image_shape(leaf), "zeros", trainable=False, name="mean")
        self.variance = self.add_weight((1,), "zeros", trainable=False, name="variance")
        self.count = self.add_weight((1,), "zeros", trainable=False, name="count")
        self.built = True

    def call(self, pixels: tf.Tensor) -> tf.Tensor:
        contrast = tf.sqrt(tf.abs(self.variance)) + MIN_CONTRAST * self._top
        return (pixels - self.mean) * (1 / tf.where(self.count > 0, contrast, self._top))

    def update(self, pixels: tf.Tensor, weight: tf.Tensor | float) -> None:
        """Merge a batch into the statistics. Each frame counts `weight` times."""
        frames = weight * tf.cast(tf.shape(pixels)[0], tf.float32)
        share = tf.math.divide_no_nan(frames, tf.abs(self.count) + frames)
        mean = self.mean + share * (tf.reduce_mean(pixels, 0) - self.mean)
        spread = tf.reduce_mean((pixels - self.mean) * (pixels - mean))
        self.variance.assign(self.variance + share * (spread - self.variance))
        self.mean.assign(mean)
        self.count.assign_add([frames])


def is_image(leaf: Leaf) -> bool:
    """A Box of 2 to 4 axes with an image's bounds, and too large to be a grid of codes."""
    if not isinstance(leaf, BoxLeaf) or not 2 <= len(leaf.shape) <= 4:
        return False
    tops = (1, 255) if leaf.native.kind == "f" else (255,)
    pixels = (leaf.low == 0).all() and any((leaf.high == top).all() for top in tops)
    return bool(pixels) and min(image_shape(leaf)[:2]) >= MIN_IMAGE_SIDE


def is_grid(leaf: Leaf) -> bool:
    """A board or map with bounds 0 and 1. On two axes, real numbers are more often a table."""
    axes = (3,) if leaf.native.kind == "f" else (2, 3)
    if len(leaf.shape) not in axes or leaf.path[:1] == (MASK_KEY,):
        return False
    planes = (leaf.low == 0).all() and (leaf.high == 1).all()
    return bool(planes) and min(image_shape(leaf)[:2]) >= MIN_GRID_SIDE


def image_shape(leaf: Leaf) -> tuple[int, ...]:
    height, width, *rest = (leaf.shape[axis] for axis in _image_axes(leaf.shape))
    return height, width, math.prod(rest)


def channels_last(leaf: Leaf, pixels: tf.Tensor) -> tf.Tensor:
    """As float32, of `image_shape`. LiteRT moves floats four times as fast as bytes."""
    pixels = tf.cast(pixels, tf.float32)
    if (axes := _image_axes(leaf.shape)) != sorted(axes):
        pixels = tf.transpose(pixels, [0, *(axis + 1 for axis in axes)])
    return tf.reshape(pixels, [-1, *image_shape(leaf)])


def some_frames(pixels: tf.Tensor) -> tf.Tensor:
    count = tf.shape(pixels)[0]
    return tf.gather(pixels, tf.range(0, count, count // SAMPLED_FRAMES + 1))


def _image_axes(shape: tuple[int, ...]) -> list[int]:
    """Height and width, then the rest: stacked frames come first, and colours first or last."""
    is_board = len(shape) > 2 and shape[-3] == shape[-2] < MIN_IMAGE_SIDE  # Of however many planes.
    first = len(shape) - (3 if is_board or (len(shape) > 2 and shape[-1] <= shape[-3]) else 2)
    return [first, first + 1, *(axis for axis in range(len(shape)) if not 0 <= axis - first < 2)]
