"""Compose evolution strategies and EDAs from eight answers."""
