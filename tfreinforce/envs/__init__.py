"""Making, describing and stepping envs."""
