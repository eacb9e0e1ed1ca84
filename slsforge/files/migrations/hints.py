"""The upgrade step for each part and setting of format 1 that has moved, for error messages."""

from slsforge.core import register
from slsforge.files.migrations.evaluation import MODELS, MOVED, RATES

FOR_A_FILE = "A recipe file with format = 1 is upgraded as it is read."


def register_hints() -> None:
    register.MOVED["evaluation", "trend", None] = (
        '"trend" is no longer an evaluation. Use metamodel = "rank-quadratic" and, to follow it, '
        'center = "model-minimum" and step = "move-length". Each of those two takes the present '
        f"answer as its `otherwise`. {FOR_A_FILE}"
    )
    for name, settings in MOVED.items():
        for setting, slot in settings.items():
            part, key = {
                "metamodel": (MODELS.get(name), setting),
                "step": ("move-length", RATES.get(name)),
                "shape": ("with-curvature", RATES.get(name)),
                "correction": ("noise-widening", "power"),
            }[slot]
            register.MOVED["evaluation", name, setting] = (
                f'this setting of "{name}" is now `{key}` of the {slot} "{part}": write '
                f'{slot} = {{ part = "{part}", {key} = ... }}. {FOR_A_FILE}'
            )
