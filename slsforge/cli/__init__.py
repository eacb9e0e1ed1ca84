"""The `slsforge` command."""

from slsforge.cli.app import main as main
