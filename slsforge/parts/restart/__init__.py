"""When a run stops, and whether it starts again."""

from slsforge.parts.restart.stopping import Never as Never
