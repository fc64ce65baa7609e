"""Stored agents, and their migrations."""
