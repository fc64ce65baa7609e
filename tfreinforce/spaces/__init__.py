"""Checking and flattening observations, actions and masks."""
