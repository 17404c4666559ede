"""From a random model and machines to the fewest expected deviations for each probability."""
