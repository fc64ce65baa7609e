"""Learning from decisions that were made earlier: demonstrations and logs."""
