"""The same collector in this process, in others, or on Ray."""
