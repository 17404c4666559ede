"""From a random environment to a table of outcomes and their probabilities."""
