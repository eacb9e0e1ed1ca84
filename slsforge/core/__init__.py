"""The model, the slot interfaces and the one loop."""
