"""From a black-box environment and policy to a table of transitions."""
