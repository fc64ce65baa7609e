"""When a batch may change the observation statistics."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import tensorflow as tf

from tfreinforce.learning.baselines import Baseline
from tfreinforce.learning.schedule import FITTED_AGE
from tfreinforce.model.policy import Policy
from tfreinforce.model.weights import WeightCache
from tfreinforce.spaces.layout import Arrays

TABLE_ROWS = 1024  # That are added at once.


class ObservationStatistics:
    """New statistics change what a network's inputs mean. So they are begun only under weights
    that are still as they were made, and they stand still under a frozen network."""

    def __init__(self, policy: Policy, weights: WeightCache, baseline: Baseline) -> None:
        self._policy, self._weights, self._body = policy, weights, policy.body.weights
        stay_raw = policy.body.needs_raw_features() or baseline.needs_raw_features()
        self.initial_checksum = None if stay_raw else self._checksum()  # None: they never begin.

    @contextmanager
    def updating(self, observations: Arrays) -> Iterator[bool]:
        """Around an update. Yields whether that should add its batch, after its step.

        A first batch of images or large numbers is added at once instead: raw, they would swamp the
        optimisers' running averages.
        """
        encoder = self._policy.encoder
        if not (counts := encoder.counts()) or self._is_frozen():
            yield False
        elif self._weights.of(counts[0]).any():
            yield True
        elif self.initial_checksum is None or self.initial_checksum != self._checksum():
            self.initial_checksum = None
            yield False
        elif not encoder.is_far_from_standard(observations):
            yield True
        else:
            before = encoder.get_weights()
            encoder.update(list(map(tf.constant, observations)))
            try:
                yield False
            except BaseException:
                encoder.set_weights(before)
                raise

    def begin(self, table: Arrays) -> None:
        """From all of a table, before any step on it. Statistics that exist stay as they are."""
        encoder = self._policy.encoder
        counts, is_untouched = encoder.counts(), self.initial_checksum == self._checksum()
        if counts and is_untouched and not (self._is_frozen() or self._weights.of(counts[0]).any()):
            add_table(encoder, table)

    def _is_frozen(self) -> bool:
        return bool(self._body) and not any(weight.trainable for weight in self._body)

    def _checksum(self) -> int:
        """Of the weights whose effect depends on the observation."""
        checksum, head = 0, self._policy.head
        for weight in (*self._body, head.kernel) if head else self._body:
            checksum = zlib.crc32(weight.numpy().tobytes(), checksum)
        return checksum


def add_table(encoder: Any, table: Arrays) -> None:
    """Its rows weigh as much as a long training would, or the statistics would soon move."""
    rows = len(table[0])
    for first in range(0, rows, TABLE_ROWS):
        part = [tf.constant(leaf[first : first + TABLE_ROWS]) for leaf in table]
        encoder.update(part, max(1, FITTED_AGE / rows))
