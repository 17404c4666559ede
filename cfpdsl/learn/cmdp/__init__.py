"""Lagrangian relaxation of a constrained MDP: the fewest expected deviations for a probability."""
