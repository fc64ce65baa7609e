"""A row for each update, in metrics.csv and in TensorBoard's event file."""

import csv
import math
import os
import time
from collections.abc import Mapping

import tensorflow as tf

from tfreinforce.runs.folder import RunFolder
from tfreinforce.training.trainer import Progress

COUNTERS = ("update", "steps", "episodes", "seconds")
COLUMNS = (
    *COUNTERS,
    *("mean_return", "batch_return", "batch_length", "loss", "entropy", "kl"),
    *("explained_variance", "gradient_norm", "steps_per_second", "evaluation_return"),
)
FLUSH_SECONDS = 1


class Log:
    """Keeps the rows of the first `updates` updates: a resumed run writes the later ones again."""

    def __init__(self, folder: RunFolder, updates: int, seconds: float) -> None:
        self._seconds = self._flushed = seconds
        kept = []
        if folder.metrics.exists() and updates:
            kept = folder.metrics.read_bytes().splitlines(keepends=True)[: updates + 1]
        self._file = folder.metrics.open("a", newline="", encoding="ascii")
        self._file.truncate(sum(map(len, kept)))
        self._rows = csv.writer(self._file, lineterminator="\n")
        if not kept:
            self._rows.writerow(COLUMNS)
        folder.events.mkdir(exist_ok=True)
        self._events = tf.io.TFRecordWriter(str(folder.events / "events.out.tfevents.run"))
        first = tf.compat.v1.Event(wall_time=time.time(), file_version="brain.Event:2")
        self._events.write(first.SerializeToString())
        for row in csv.DictReader(line.decode("utf-8-sig") for line in kept):
            self._write_event({name: float(cell or "nan") for name, cell in row.items()})

    def write(self, progress: Progress, evaluation_return: float) -> None:
        update = progress.update
        assert update is not None
        counters = (progress.updates, progress.steps, progress.episodes, round(progress.seconds, 4))
        metrics = (
            *(progress.mean_return, update.mean_return, update.mean_length, update.loss),
            *(update.entropy, update.kl, update.explained_variance, update.gradient_norm),
            *(update.steps / (progress.seconds - self._seconds), evaluation_return),
        )
        self._seconds = progress.seconds
        self._rows.writerow([*counters, *("" if math.isnan(x) else f"{x:.7g}" for x in metrics)])
        self._write_event(dict(zip(COLUMNS, counters + metrics, strict=True)))
        if progress.seconds - self._flushed > FLUSH_SECONDS:
            self._flushed = progress.seconds
            self._file.flush()
            self._events.flush()

    def sync(self) -> None:
        """Put the rows on disk, before a checkpoint that counts on them."""
        self._file.flush()
        os.fsync(self._file.fileno())

    def close(self) -> None:
        try:
            self._file.close()
        finally:
            self._events.close()

    def _write_event(self, row: Mapping[str, float]) -> None:
        event = tf.compat.v1.Event(wall_time=time.time(), step=int(row["steps"]))
        for name, value in row.items():
            if name not in COUNTERS and not math.isnan(value):
                event.summary.value.add(tag=name, simple_value=value)
        self._events.write(event.SerializeToString())
