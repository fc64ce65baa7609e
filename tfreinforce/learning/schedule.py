"""How step sizes fall as training goes on."""

MIN_DECAY = 0.05  # Step sizes stay at this share after `decay_steps`, so a longer run still learns.
# "auto" cannot know whether more training will follow, so it leaves enough for any that does.
AUTO_MIN_DECAY = 0.25
AUTO_MIN_STEPS = 1_000_000


def decay_at(steps: int, decay_steps: int | str | None, budget: int | None) -> float:
    """The share of its step size that an update uses after `steps` env steps."""
    if decay_steps is None:
        return 1.0
    if isinstance(decay_steps, int):
        return max(MIN_DECAY, 1 - steps / decay_steps)
    return max(AUTO_MIN_DECAY, 1 - steps / max(AUTO_MIN_STEPS, budget or 0))
