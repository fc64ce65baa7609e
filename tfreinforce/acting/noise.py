"""Seeds and action noise, all derived from the agent's one seed."""

import zlib
from typing import Any

import numpy as np

BLOCK_VALUES = 8192
MAX_FIRST_VALUES = 2**20


def derive_seed(seed: int, *purpose: str | int) -> int:
    """An unrelated seed for each purpose. It is below 2**30, to leave room for `seed + lane`."""
    key = [zlib.crc32(part.encode()) if isinstance(part, str) else part for part in purpose]
    return int(np.random.SeedSequence(seed, spawn_key=key).generate_state(1)[0]) >> 2


class Noise:
    """Rows of noise for `Interface`, drawn in blocks since a draw costs more than an action."""

    def __init__(self, is_gumbel: np.ndarray, seed: int | None, rows: int = 0) -> None:
        """`rows` is how many will be needed, if that is known."""
        self._is_gumbel = is_gumbel
        self._generator = np.random.default_rng(seed)
        self._draw(rows if rows * len(is_gumbel) <= MAX_FIRST_VALUES else 0)

    def take(self, rows: int) -> np.ndarray:
        if self._used + rows > len(self._block):
            self._draw(max(rows, BLOCK_VALUES // len(self._is_gumbel)))
        self._used += rows
        return self._block[self._used - rows : self._used]

    def get_state(self) -> dict[str, Any]:
        return {"generator": self._before_block, "rows": len(self._block), "used": self._used}

    def set_state(self, state: dict[str, Any]) -> None:
        self._generator.bit_generator.state = state["generator"]
        self._draw(state["rows"])
        self._used = state["used"]

    def _draw(self, rows: int) -> None:
        generator, gumbel = self._generator, self._is_gumbel
        self._before_block = generator.bit_generator.state
        self._block = np.empty((rows, len(gumbel)), np.float32)
        # −log of an exponential is Gumbel, and NumPy draws it several times faster that way.
        exponential = generator.standard_exponential((rows, gumbel.sum()), np.float32)
        self._block[:, gumbel] = -np.log(exponential + 1e-20)
        self._block[:, ~gumbel] = generator.standard_normal((rows, (~gumbel).sum()), np.float32)
        self._used = 0
