"""The training loop, its stop rules, and evaluation."""
