"""A page on which to change one answer and watch what happens. `slsforge playground` serves it."""
