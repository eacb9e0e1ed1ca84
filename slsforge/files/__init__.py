"""Recipes to and from TOML."""
