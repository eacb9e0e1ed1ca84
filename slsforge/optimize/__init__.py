"""The loop put to work on a problem."""
