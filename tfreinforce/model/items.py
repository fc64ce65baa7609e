"""The features of an observation that has a row for each item."""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf
from gymnasium import spaces

from tfreinforce.errors import InputError
from tfreinforce.model.features import Encoder, Normalizer
from tfreinforce.spaces.interface import Interface
from tfreinforce.spaces.layout import Layout


class ItemEncoder(keras.layers.Layer):
    """An `Encoder` that gives [items, features], then a vector of the context if there is any.

    Each column is standardised over all items, so neither their order nor their number matters.
    """

    is_plain = True  # No input goes by its name.

    def __init__(self, interface: Interface, normalize: bool) -> None:
        super().__init__(name="encoder", dtype="float32", autocast=False)
        assert interface.items is not None
        leaves, self._items = interface.observations.leaves, interface.items
        self._others = tuple(i for i in range(len(leaves)) if i not in interface.per_item)
        self._count, width = leaves[self._items].shape
        self.normalizer = Normalizer(width) if normalize else None
        self.context = None
        if self._others:
            others = spaces.Tuple([leaves[index].space for index in self._others])
            self.context = Encoder(Layout(others, "observation"), normalize)
            if self.context.images:
                raise InputError('network="pointer" takes no image as context.')
        self.shapes = [(self._count, width), *(self.context.shapes if self.context else [])]
        self.built = True

    def call(self, observations: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        rows = tf.cast(observations[self._items], tf.float32)
        context = self.context.call([observations[i] for i in self._others]) if self.context else []
        return [self.normalizer.call(rows) if self.normalizer else rows, *context]

    def moments(self, index: int) -> tuple[np.ndarray, np.ndarray] | None:
        if self.context and index in self._others:
            return self.context.moments(self._others.index(index))
        normalizer = self.normalizer
        if index != self._items or not normalizer or not normalizer.count.numpy().any():
            return None
        return np.tile(normalizer.mean, self._count), np.tile(normalizer.std, self._count)

    def counts(self) -> list[keras.Variable]:
        own = [self.normalizer.count] if self.normalizer and self.normalizer.trainable else []
        return own + (self.context.counts() if self.context else [])

    def is_far_from_standard(self, observations: Sequence[np.ndarray]) -> bool:
        return True  # So that a column's unit makes no difference, from the first update on.

    def update(self, observations: Sequence[tf.Tensor], weight: tf.Tensor | float = 1.0) -> None:
        if self.normalizer and self.normalizer.trainable:
            rows = observations[self._items]
            self.normalizer.update(tf.reshape(rows, [-1, rows.shape[2]]), weight)
        if self.context:
            self.context.update([observations[index] for index in self._others], weight)
