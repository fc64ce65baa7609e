"""A policy's memory: one step of a cell when acting, and whole segments when learning."""

import keras
import numpy as np
import tensorflow as tf

from tfreinforce.model.networks.taps import Affine, tap
from tfreinforce.model.tracing import current_form

KEEP_LOGITS = (-3, 4)
MAX_PADDING = 8  # Times the batch's steps.


def needs_packing(lengths: np.ndarray) -> bool:
    """A row for each segment is quickest, but where most are short it is nearly all padding."""
    return bool(len(lengths) * lengths.max() > MAX_PADDING * lengths.sum())


class Recurrence(keras.layers.Layer):
    """A GRU or LSTM whose state is one tensor, [batch, state_size].

    It has the weights and equations of Keras's cells. They are spelled out so that the inputs of
    all steps go through their kernel at once, outside the loop, where K-FAC can see them.
    """

    def __init__(self, kind: str, width: int) -> None:
        super().__init__(name="recurrence", dtype="float32")
        self._is_gru, self._width = kind == "gru", width
        cell = keras.layers.GRUCell if self._is_gru else keras.layers.LSTMCell
        self.cell = cell(width, dtype="float32")
        self.cell.build((None, width))
        self.cell.bias.assign(self._spread_gates(self.cell.bias.numpy()))
        self.state_size = width if self._is_gru else 2 * width
        self.built = True

    def call(self, inputs: tf.Tensor, state: tf.Tensor) -> tf.Tensor:
        """The next state."""
        return self._advance(state, *self._project(inputs))

    def output(self, state: tf.Tensor) -> tf.Tensor:
        return state if self._is_gru else tf.split(state, 2, axis=1)[0]

    def affines(self) -> list[Affine]:
        return [Affine(self.cell.kernel), Affine(self.cell.recurrent_kernel)]

    def unroll(self, inputs: tf.Tensor, lengths: tf.Tensor, states: tf.Tensor) -> tf.Tensor:
        """The state after each step, [steps, state_size], for segments that start at `states`."""
        projected, offsets = self._project(inputs)
        # An offset for each step has the same slope as the recurrent product that it is added to.
        offsets = tf.zeros_like(projected) + offsets
        scan = self._scan_packed if current_form().packed else self._scan
        after = scan([projected, offsets], lengths, states)
        tap(self.cell.kernel, inputs, projected)
        tap(self.cell.recurrent_kernel, self.output(states_before(after, lengths, states)), offsets)
        return after

    def _spread_gates(self, bias: np.ndarray) -> np.ndarray:
        """Units start out keeping their state for anything from one step to about fifty, as in
        Tallec and Ollivier (2018). With Keras's start, all have forgotten after a few."""
        keep, width = np.linspace(*KEEP_LOGITS, self._width), self._width
        if self._is_gru:
            bias[0, :width] = keep
        else:
            bias[: 2 * width] = [*-keep, *keep]
        return bias

    def _project(self, inputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The inputs' part of the gates, and the offset of the state's part."""
        projected, bias = tf.matmul(inputs, self.cell.kernel), self.cell.bias
        if not self._is_gru:
            return projected, tf.convert_to_tensor(bias)
        own, offset = tf.unstack(bias)
        return tf.nn.bias_add(projected, own), offset

    def _advance(self, state: tf.Tensor, projected: tf.Tensor, offset: tf.Tensor) -> tf.Tensor:
        if self._is_gru:
            recurrent = tf.matmul(state, self.cell.recurrent_kernel) + offset
            parts = [2 * self._width, self._width]
            (gates, new), (old_gates, old) = (tf.split(x, parts, 1) for x in (projected, recurrent))
            keep, reset = tf.split(tf.sigmoid(gates + old_gates), 2, 1)
            new = tf.tanh(new + reset * old)
            return new + keep * (state - new)
        output, cell = tf.split(state, 2, 1)
        gates = projected + tf.matmul(output, self.cell.recurrent_kernel) + offset
        write, keep, new, show = tf.split(gates, 4, 1)
        cell = tf.sigmoid(keep) * cell + tf.sigmoid(write) * tf.tanh(new)
        return tf.concat([tf.sigmoid(show) * tf.tanh(cell), cell], 1)

    def _scan(self, terms: list[tf.Tensor], lengths: tf.Tensor, states: tf.Tensor) -> tf.Tensor:
        where = tf.where(tf.sequence_mask(lengths))[:, ::-1]  # (time, segment) of each step
        grid = [tf.reduce_max(lengths), tf.size(lengths)]
        padded = [_scatter(x, where, grid) for x in terms]
        unrolled = tf.scan(lambda state, now: self._advance(state, *now), padded, states)
        return tf.gather_nd(unrolled, where)

    def _scan_packed(
        self, terms: list[tf.Tensor], lengths: tf.Tensor, states: tf.Tensor
    ) -> tf.Tensor:
        """Segments that start within the same stretch, as long as the longest, share a row."""
        steps, starts = tf.reduce_sum(lengths), tf.cumsum(lengths, exclusive=True)
        row = starts // tf.reduce_max(lengths)
        rows = row[-1] + 1
        first = tf.gather(tf.math.unsorted_segment_min(starts, row, rows), row)
        segment = tf.searchsorted(starts, tf.range(steps), side="right") - 1
        where = tf.stack([tf.range(steps) - tf.gather(first, segment), tf.gather(row, segment)], 1)
        grid, at_starts = [tf.reduce_max(where[:, 0]) + 1, rows], tf.gather(where, starts)
        goes_on = 1 - _scatter(tf.ones_like(states[:, :1]), at_starts, grid)
        padded = [goes_on, _scatter(states, at_starts, grid)]
        padded += [_scatter(x, where, grid) for x in terms]

        def step(state: tf.Tensor, now: list[tf.Tensor]) -> tf.Tensor:
            return self._advance(state * now[0] + now[1], *now[2:])

        return tf.gather_nd(tf.scan(step, padded, tf.zeros([rows, self.state_size])), where)


def states_before(after: tf.Tensor, lengths: tf.Tensor, states: tf.Tensor) -> tf.Tensor:
    """The state that each step began with, from what `Recurrence.unroll` took and gave."""
    starts = tf.cumsum(lengths, exclusive=True)[:, None]
    return tf.tensor_scatter_nd_update(tf.roll(after, 1, 0), starts, states)


def _scatter(rows: tf.Tensor, where: tf.Tensor, grid: list[tf.Tensor]) -> tf.Tensor:
    return tf.scatter_nd(where, rows, tf.cast([*grid, rows.shape[1]], where.dtype))
