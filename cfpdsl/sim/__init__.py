"""The only code that touches the user's environment and policy."""
