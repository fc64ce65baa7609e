"""What the command does with whole runs, as functions built on `ReinforceAgent`."""
