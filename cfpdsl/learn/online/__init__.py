"""The paper's learner: Pareto Q-learning under ε-greedy exploration."""
