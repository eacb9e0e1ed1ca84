import pytest

from slsforge import RecipeError
from slsforge.core import formula


@pytest.mark.parametrize(
    ("text", "value"),
    [("4 + floor(3 * ln(n))", 10), ("-n**2 / 4", -25), ("N^2", 100), (" min(1, n, 0.5) ", 0.5)],
)
def test_value(text, value):
    formula.check(text, ["n"])
    assert formula.evaluate(text, {"n": 10}) == value


@pytest.mark.parametrize(
    "text",
    ["print(1)", "n.real", "[1]", "'a'", "n if n else 1", "max(1)", "ln(1, 2)", "1 +", ""],
)
def test_only_arithmetic_is_taken(text):
    with pytest.raises(RecipeError, match="neither a number nor a formula"):
        formula.check(text, ["n"])


@pytest.mark.parametrize("text", ["9**9**9**9", "1 / (n - 10)", "sqrt(-n)", "(-n)**0.5"])
def test_no_value(text):
    with pytest.raises(RecipeError, match="has no value"):
        formula.evaluate(text, {"n": 10})


def test_unknown_name_gets_the_nearest():
    with pytest.raises(RecipeError, match=r"'mueff'\. Did you mean 'mu_eff'"):
        formula.check("1 / mueff", ["n", "mu_eff"])


def test_length_is_limited():
    with pytest.raises(RecipeError, match="300 characters"):
        formula.check("1+" * 1000 + "1", [])
