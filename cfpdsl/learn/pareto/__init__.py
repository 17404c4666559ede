"""Exact Pareto fronts on a deterministic model."""
