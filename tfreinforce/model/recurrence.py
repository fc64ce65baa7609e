"""A policy's memory: one step of a cell when acting, and whole segments when learning."""

import keras
import tensorflow as tf


class Recurrence(keras.layers.Layer):
    """A GRU or LSTM cell whose state is one tensor, [batch, state_size]."""

    def __init__(self, kind: str, width: int) -> None:
        super().__init__(name="recurrence", dtype="float32")
        cell = keras.layers.GRUCell if kind == "gru" else keras.layers.LSTMCell
        self.cell = cell(width, dtype="float32")
        self.cell.build((None, width))
        self._width, self._parts = width, 1 if kind == "gru" else 2
        self.state_size = width * self._parts
        self.built = True

    def call(self, inputs: tf.Tensor, state: tf.Tensor) -> tf.Tensor:
        """The next state."""
        states = [state] if self._parts == 1 else tf.split(state, 2, axis=1)
        return tf.concat(self.cell.call(inputs, states)[1], 1)

    def output(self, state: tf.Tensor) -> tf.Tensor:
        return state if self._parts == 1 else tf.split(state, 2, axis=1)[0]

    def unroll(self, inputs: tf.Tensor, lengths: tf.Tensor, states: tf.Tensor) -> tf.Tensor:
        """The state after each step, [steps, state_size], for segments that start at `states`."""
        where = tf.where(tf.sequence_mask(lengths))[:, ::-1]  # (time, segment) of each step
        shape = tf.cast([tf.reduce_max(lengths), tf.size(lengths), self._width], tf.int64)
        padded = tf.scatter_nd(where, inputs, shape)
        unrolled = tf.scan(lambda state, step: self.call(step, state), padded, states)
        return tf.gather_nd(unrolled, where)
