"""A run's folder: config, logs, checkpoints, plots and video."""
