"""When training stops."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from tfreinforce.fields import Checked, number, optional, setting, whole

LIMITS = ("steps", "episodes", "seconds")


@dataclass(frozen=True)
class StopRules(Checked):
    """Training stops after the first update that meets any of these."""

    steps: int | None = setting(None, optional(whole(1)), "Stop after this many env steps.")
    episodes: int | None = setting(None, optional(whole(1)), "Stop after this many episodes.")
    seconds: float | None = setting(None, optional(number(0)), "Stop after this many seconds.")
    target_return: float | None = setting(
        None, optional(number()), "Stop when the last 100 training episodes average this."
    )

    def counted_from(self, totals: Mapping[str, float]) -> Self:
        """These limits, which count from now, as limits on the totals."""
        limits = self.as_dict()
        return replace(self, **{n: limits[n] + totals[n] for n in LIMITS if limits[n] is not None})

    def limit_met(self, totals: Mapping[str, float]) -> str | None:
        limits = {name: getattr(self, name) for name in LIMITS}
        return next((n for n, x in limits.items() if x is not None and totals[n] >= x), None)

    def ever_stops(self) -> bool:
        return any(getattr(self, name) is not None for name in StopRules.names())
