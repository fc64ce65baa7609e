"""How step sizes fall as training goes on."""

MIN_DECAY = 0.05  # Step sizes stay at this share after `decay_steps`, so a longer run still learns.
AUTO_STEPS = 20_000
FITTED_AGE = 200_000  # A policy that was fitted to a table is treated as that many steps older.
WARM_UPDATES = 40


def decay_at(steps: int, decay_steps: int | str | None) -> float:
    """The share of its step size that an update uses after `steps` env steps.

    "auto" is the 1/√t of stochastic approximation. It needs no budget, so it makes no difference
    how training is split into calls.
    """
    if decay_steps is None:
        return 1.0
    if isinstance(decay_steps, int):
        return max(MIN_DECAY, 1 - steps / decay_steps)
    return max(MIN_DECAY, (1 + steps / AUTO_STEPS) ** -0.5)


def warm_up(updates: int) -> float:
    """The share of its step that a fitted policy takes, that many updates later. Until the
    baseline has caught up with it, a step is all noise."""
    return min(1, (updates + 1) / WARM_UPDATES) ** 2
