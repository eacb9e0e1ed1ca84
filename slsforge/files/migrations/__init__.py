"""Recipes and checkpoints of format 1, as those of format 2."""
