"""The rule solver: an evolutionary search for a few rules that override the reference."""
