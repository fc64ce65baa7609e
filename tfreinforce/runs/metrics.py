"""Reads a run's metrics.csv. Imports without TensorFlow."""

import csv
import math
import warnings
from pathlib import Path

COUNTERS = ("update", "steps", "episodes", "seconds")
COLUMNS = (
    *COUNTERS,
    *("mean_return", "batch_return", "batch_length", "loss", "entropy", "kl"),
    *("explained_variance", "gradient_norm", "steps_per_second", "evaluation_return"),
)
Row = dict[str, str]


def read_metrics(path: Path) -> tuple[list[Row], bool]:
    """The rows that can be read, and whether those are all. The last may be half written."""
    text = path.read_text("utf-8-sig", errors="replace") if path.exists() else ""
    try:
        found = list(csv.DictReader(text.splitlines()))
    except csv.Error:
        found = [{}, {}]
    rows = [row for row in found if _is_whole(row)]
    is_whole = rows == found or (rows == found[:-1] and not text.endswith("\n"))
    if not is_whole or (text and "steps" not in text):
        warnings.warn(f"{path} is damaged: only {len(rows)} rows can be read.", stacklevel=1)
        return rows, False
    return rows, True


def numbers(row: Row) -> dict[str, float]:
    return {name: float(cell) if cell else math.nan for name, cell in row.items()}


def column_for(info_name: str) -> str:
    """Its own name, unless a metric has that, or a spreadsheet would take it for a formula."""
    return info_name if info_name[0].isalnum() and info_name not in COLUMNS else f"info_{info_name}"


def _is_whole(row: Row) -> bool:
    try:
        values = numbers(row)
        return None not in row.values() and all(math.isfinite(values[name]) for name in COUNTERS)
    except ValueError, TypeError, KeyError:
        return False
