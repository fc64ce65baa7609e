"""Functions spelled out in plain ops, where the usual form is slow or does not convert."""

import math

import numpy as np
import tensorflow as tf


def log_cdf(z: tf.Tensor) -> tf.Tensor:
    """log Φ(z). Below −12, where erfc underflows and the policy never draws, it goes on as −z²/2.

    Normal.log_cdf adds a series for that range, which would double the cost of an update.
    """
    near = tf.maximum(z, -12.0)
    return tf.math.log(0.5 * tf.math.erfc(-near * 0.5**0.5)) - 0.5 * (z * z - near * near)


def portable_log_cdf(z: tf.Tensor) -> tf.Tensor:
    """The same without erfc. log(erfc(x)·exp(x²) / t) is smooth in t = 2 / (2 + x), so a short
    polynomial, fitted here, gives it to float32's precision."""
    nodes = np.linspace(0.1, 1, 200)
    exact = [math.log(math.erfc(2 / t - 2) / t) + (2 / t - 2) ** 2 for t in nodes]
    x = tf.abs(z) * 0.5**0.5
    t = 2 / (2 + x)
    smooth = tf.math.polyval(np.polyfit(nodes, exact, 9).tolist(), t)
    lower_tail = tf.math.log(t / 2) + smooth - x * x
    return tf.where(z < 0, lower_tail, tf.math.log(1 - tf.exp(lower_tail)))


def softplus(x: tf.Tensor) -> tf.Tensor:
    """Spelled out, since LiteRT's version of tf.nn.softplus overflows."""
    size = tf.where(x > 0, x, -x)  # Unlike abs and relu, this has the right gradient at 0.
    return (x + size) / 2 + tf.math.log(1 + tf.exp(-size))
