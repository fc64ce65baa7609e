"""Experience, and the two ways of gathering it: the memory and the stepping loop."""
