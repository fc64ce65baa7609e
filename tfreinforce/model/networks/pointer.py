"""The built-in network for choosing among items."""

from collections.abc import Sequence
from itertools import pairwise

import keras
import tensorflow as tf

from tfreinforce.errors import InputError
from tfreinforce.model.items import ItemEncoder
from tfreinforce.model.networks.body import Body
from tfreinforce.model.networks.linear import Linear, nonlinearity
from tfreinforce.model.networks.taps import Affine

HEADS = 2  # Of each kind of attention.
KEY_WIDTH, VALUE_WIDTH = 3, 8


class PointerBody(Body):
    """Gives [batch, items, width]: a dense layer on each item, attention, and the other layers.

    All items go through the same weights and meet only in sums, so their order and their number
    play no part.
    """

    def __init__(
        self,
        encoder: ItemEncoder,
        hidden_sizes: Sequence[int],
        activation: str,
        layer_norm: bool,
        extra: int,
    ) -> None:
        """`extra` is 1 if each item comes with whether it is allowed, and otherwise 0."""
        super().__init__()
        if len(hidden_sizes) < 2:
            raise InputError(
                'network="pointer" needs two hidden_sizes or more, around its attention.'
            )
        self._activate = nonlinearity(activation, layer_norm)
        (_, features), *context = encoder.shapes
        first, *others = hidden_sizes
        self.embedding = Linear(features + extra, first, gain=1.0, bias=None)
        self.context = Linear(context[0][0], first, gain=1.0) if context else None
        self.attention = Attention(features + extra, first)
        widths = pairwise([first + self.attention.width, *others])
        self.linears = [Linear(inputs, units, gain=1.0, bias=None) for inputs, units in widths]
        self.width = others[-1]
        self.built = True

    def call(self, features: list[tf.Tensor], extra: list[tf.Tensor]) -> tf.Tensor:
        rows = tf.concat([features[0], *extra], 2)
        hidden = self.embedding.call(rows)
        if self.context:
            hidden += tf.expand_dims(self.context.call(features[1]), 1)
        hidden = own = self._activate(hidden)
        allowed = extra[0] if extra else ones_for(rows)
        hidden = tf.concat([hidden, *self.attention.call(rows, hidden, allowed)], 2)
        for linear in self.linears:
            hidden = self._activate(linear.call(hidden))
        return hidden + own if hidden.shape[2] == own.shape[2] else hidden

    def affines(self) -> list[Affine]:
        linears = [self.embedding, self.context, *self.attention.linears, *self.linears]
        return [linear.affine() for linear in linears if linear]


class Attention(keras.layers.Layer):
    """What each item learns of the others: the mean of those that are allowed; of those near it,
    and how many they are; and the rows of a few that stand out, such as a depot.

    Nearness is a Gaussian kernel between learned keys. Unlike a softmax of dot products it is local
    from the start, and tells an item in a crowd from one on its own.
    """

    def __init__(self, features: int, hidden: int) -> None:
        super().__init__(dtype="float32")
        self.linears = [
            Linear(features, HEADS * KEY_WIDTH, gain=0.7),
            Linear(hidden, HEADS * VALUE_WIDTH, gain=1.0),
            Linear(features, HEADS, gain=2.0),
        ]
        self.width = HEADS * (2 * VALUE_WIDTH + 1 + features)
        self.built = True

    def call(self, rows: tf.Tensor, hidden: tf.Tensor, allowed: tf.Tensor) -> list[tf.Tensor]:
        """Each is [batch, items, ...]. Sums are written as products, which LiteRT can resize."""
        to_keys, to_values, to_salience = (linear.call for linear in self.linears)
        values, ones = to_values(hidden) * allowed, tf.maximum(allowed, 1)
        shares = allowed / (tf.matmul(allowed, allowed, transpose_a=True) + 1)
        salience = tf.nn.softmax(tf.transpose(to_salience(rows), [0, 2, 1]))
        common = [tf.matmul(shares, values, transpose_a=True)]
        common += tf.split(tf.matmul(salience, rows), HEADS, 1)
        gathered = [tf.matmul(ones, tf.concat(common, 2))]
        heads = zip(tf.split(to_keys(rows), HEADS, 2), tf.split(values, HEADS, 2), strict=True)
        for keys, own_values in heads:
            squares = tf.reduce_sum(keys * keys, 2, keepdims=True)
            left, right = [keys, squares, ones], [2 * keys, -ones, -squares]  # −|kᵢ − kⱼ|²
            closeness = tf.matmul(tf.concat(left, 2), tf.concat(right, 2), transpose_b=True)
            near = tf.exp(tf.minimum(closeness, 1))  # Rounding can make it large, for raw inputs.
            loneliness = 1 / (tf.matmul(near, allowed) + 1)
            gathered += [tf.matmul(near, own_values) * loneliness, 4 * loneliness - 1]
        return gathered


def ones_for(items: tf.Tensor) -> tf.Tensor:
    """[batch, items, 1]. LiteRT would fold ones_like into a constant, for one item."""
    return tf.maximum(tf.tanh(tf.reduce_sum(items, 2, keepdims=True)), 1)
