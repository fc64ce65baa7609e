"""A policy's memory: one step of a cell when acting, and whole segments when learning."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import keras
import numpy as np
import tensorflow as tf

MAX_PADDING = 8  # Times the batch's steps.
_is_packing: ContextVar[bool] = ContextVar("is_packing", default=False)


def needs_packing(lengths: np.ndarray) -> bool:
    """A row for each segment is quickest, but where most are short it is nearly all padding."""
    return bool(len(lengths) * lengths.max() > MAX_PADDING * lengths.sum())


@contextmanager
def packing(is_packing: bool) -> Iterator[None]:
    """Whether segments share rows, in the graph that is traced within the block."""
    token = _is_packing.set(is_packing)
    try:
        yield
    finally:
        _is_packing.reset(token)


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
        if _is_packing.get():
            return self._unroll_packed(inputs, lengths, states)
        where = tf.where(tf.sequence_mask(lengths))[:, ::-1]  # (time, segment) of each step
        shape = tf.cast([tf.reduce_max(lengths), tf.size(lengths), self._width], tf.int64)
        padded = tf.scatter_nd(where, inputs, shape)
        unrolled = tf.scan(lambda state, step: self.call(step, state), padded, states)
        return tf.gather_nd(unrolled, where)

    def _unroll_packed(self, inputs: tf.Tensor, lengths: tf.Tensor, states: tf.Tensor) -> tf.Tensor:
        """Segments that start within the same stretch, as long as the longest, share a row."""
        steps, starts = tf.reduce_sum(lengths), tf.cumsum(lengths, exclusive=True)
        row = starts // tf.reduce_max(lengths)
        rows = row[-1] + 1
        first = tf.gather(tf.math.unsorted_segment_min(starts, row, rows), row)
        segment = tf.searchsorted(starts, tf.range(steps), side="right") - 1
        where = tf.stack([tf.range(steps) - tf.gather(first, segment), tf.gather(row, segment)], 1)
        grid, at_starts = [tf.reduce_max(where[:, 0]) + 1, rows], tf.gather(where, starts)
        padded = tf.scatter_nd(where, inputs, [*grid, self._width])
        initial = tf.scatter_nd(at_starts, states, [*grid, self.state_size])
        goes_on = 1 - tf.scatter_nd(at_starts, tf.ones_like(states[:, :1]), [*grid, 1])

        def step(state: tf.Tensor, now: tuple[tf.Tensor, ...]) -> tf.Tensor:
            return self.call(now[0], state * now[1] + now[2])

        unrolled = tf.scan(step, (padded, goes_on, initial), tf.zeros([rows, self.state_size]))
        return tf.gather_nd(unrolled, where)
