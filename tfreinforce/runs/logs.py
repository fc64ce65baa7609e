"""A row for each update, in metrics.csv and in TensorBoard's event file."""

import csv
import io
import math
import os
import time
from collections.abc import Iterable, Mapping

import tensorflow as tf

from tfreinforce.runs.folder import RunFolder, set_aside
from tfreinforce.runs.metrics import COLUMNS, COUNTERS, Row, column_for, numbers, read_metrics
from tfreinforce.system.files import atomic_write
from tfreinforce.training.trainer import Progress

FLUSH_SECONDS = 1


class Log:
    """Keeps the rows of the first `updates` updates: a resumed run writes the later ones again."""

    def __init__(
        self, folder: RunFolder, updates: int, seconds: float, info: Iterable[str]
    ) -> None:
        self._path, self._seconds, self._flushed = folder.metrics, seconds, seconds
        rows, is_whole = read_metrics(self._path)
        if not is_whole:
            set_aside(self._path)
        rows = [row for row in rows if float(row["update"]) <= updates]
        self._begin([*COLUMNS, *(rows[0] if rows else ()), *map(column_for, info)], rows)
        folder.events.mkdir(exist_ok=True)
        self._events = tf.io.TFRecordWriter(str(folder.events / "events.out.tfevents.run"))
        first = tf.compat.v1.Event(wall_time=time.time(), file_version="brain.Event:2")
        self._events.write(first.SerializeToString())
        for row in rows:
            self._write_event(numbers(row))

    def write(self, progress: Progress, evaluation_return: float) -> None:
        update = progress.update
        assert update is not None
        counters = (progress.updates, progress.steps, progress.episodes, round(progress.seconds, 4))
        measured = (
            *(progress.mean_return, update.mean_return, update.mean_length, update.loss),
            *(update.entropy, update.kl, update.explained_variance, update.gradient_norm),
            *(update.steps / max(progress.seconds - self._seconds, 1e-9), evaluation_return),
        )
        self._seconds = progress.seconds
        metrics = dict(zip(COLUMNS[len(COUNTERS) :], measured, strict=True))
        metrics |= {column_for(name): value for name, value in progress.info.items()}
        if not metrics.keys() <= set(self._columns):  # The first is_success, say.
            self._file.close()
            self._begin([*self._columns, *metrics], read_metrics(self._path)[0])
        row = dict(zip(COUNTERS, counters, strict=True))
        self._rows.writerow(row | {k: f"{x:.7g}" for k, x in metrics.items() if not math.isnan(x)})
        self._write_event(row | metrics)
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

    def _begin(self, columns: list[str], rows: list[Row]) -> None:
        """Write the file anew, and keep it open for more."""
        self._columns, text = list(dict.fromkeys(columns)), io.StringIO()
        writer = csv.DictWriter(text, self._columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        with atomic_write(self._path) as file:
            file.write(text.getvalue().encode())
        self._file = self._path.open("a", newline="", encoding="utf-8")
        self._rows = csv.DictWriter(self._file, self._columns, lineterminator="\n")

    def _write_event(self, row: Mapping[str, float]) -> None:
        event = tf.compat.v1.Event(wall_time=time.time(), step=int(row["steps"]))
        for name, value in row.items():
            if name not in COUNTERS and not math.isnan(value):
                event.summary.value.add(tag=name, simple_value=value)
        self._events.write(event.SerializeToString())
