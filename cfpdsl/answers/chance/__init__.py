"""Results for random environments: probabilities, and policies in place of runs."""
