"""How a network sees an image."""

import keras
import tensorflow as tf

from tfreinforce.spaces.images import image_axes, image_shape
from tfreinforce.spaces.leaves import Leaf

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


def channels_last(leaf: Leaf, pixels: tf.Tensor) -> tf.Tensor:
    """As float32, of `image_shape`. LiteRT moves floats four times as fast as bytes."""
    pixels = tf.cast(pixels, tf.float32)
    if (axes := image_axes(leaf.shape)) != sorted(axes):
        pixels = tf.transpose(pixels, [0, *(axis + 1 for axis in axes)])
    return tf.reshape(pixels, [-1, *image_shape(leaf)])


def some_frames(pixels: tf.Tensor) -> tf.Tensor:
    count = tf.shape(pixels)[0]
    return tf.gather(pixels, tf.range(0, count, count // SAMPLED_FRAMES + 1))
