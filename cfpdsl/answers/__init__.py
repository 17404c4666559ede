"""Results, their answers, and what can be said about them."""
