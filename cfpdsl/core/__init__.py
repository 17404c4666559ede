"""What every solver shares: tasks, monitors, policies, episodes and guarantees."""
