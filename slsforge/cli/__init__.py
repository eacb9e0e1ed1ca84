"""The `slsforge` command."""
