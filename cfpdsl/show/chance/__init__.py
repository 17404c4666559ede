"""Tables, plots and pages for random environments."""
