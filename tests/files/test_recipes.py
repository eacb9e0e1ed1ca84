from pathlib import Path

import pytest

import slsforge as sf

MINE = 'extends = "ml-eda"\nreference = "previous-center"\nselection = { offspring = 100 }\n'


def written(folder, text, name="mine.toml"):
    path = folder / name
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


@pytest.mark.parametrize("name", sf.recipe_names())
def test_round_trip_is_exact(name, tmp_path):
    recipe = sf.recipe(name)
    again = sf.recipe(written(tmp_path, recipe.to_toml()))
    assert again == recipe
    assert again.to_toml() == recipe.to_toml()
    assert recipe.name == name
    assert recipe.summary
    assert recipe.source


def test_round_trip_keeps_every_bit_and_character(tmp_path):
    recipe = sf.recipe("cma-es").replace(step={"rate": 0.1 + 0.2}, summary='a "b"\n\\ \x7f ü')
    again = sf.recipe(written(tmp_path, recipe.to_toml()))
    assert (again.step.rate, again.summary) == (0.1 + 0.2, recipe.summary)


def test_a_file_of_format_1_opens():
    recipe = sf.recipe(Path(__file__).with_name("format-1.toml"))
    assert recipe == sf.recipe("cma-es").replace(step={"damping": "2 * rate"})


def test_extends_finds_a_file_beside_its_own(tmp_path):
    (tmp_path / "sub").mkdir()
    written(tmp_path, MINE, "sub/first.toml")
    second = sf.recipe(written(tmp_path, 'extends = "first.toml"\ncenter = "best"', "sub/b.toml"))
    assert set(second.diff("ml-eda")) == {"center", "reference", "selection"}
    assert (second.name, second.selection.selected) == ("b", "0.3 * offspring")


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + MINE,
        MINE.replace("\n", "\r\n"),
        MINE.upper(),
        MINE.replace("previous-center", " Previous_Center "),
        MINE.replace("100", "100.0"),
        MINE.replace("100", '"100"'),
    ],
)
def test_files_as_people_save_them(saved, tmp_path):
    assert sf.recipe(written(tmp_path, saved)) == sf.recipe(written(tmp_path, MINE, "clean.toml"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('centre = "best"', "centre: unknown slot 'centre'. Did you mean 'center'?"),
        ('step = "cumulativ"', "step: unknown part 'cumulativ'. Did you mean 'cumulative'?"),
        ("step = { dampin = 2 }", "step.dampin: unknown setting of 'cumulative' 'dampin'. Did you"),
        ("step = { rate = 2 }", "step.rate: must be above 0 and at most 1, not 2."),
        ("step = { rate = nan }", "step.rate: must be a finite number"),
        ("step = { rate = true }", "step.rate: must be a finite number"),
        ('step = { rate = "1 / m" }', "step.rate: in the formula '1 / m': unknown name 'm'"),
        ("step = 3", "step: must be a part's name or a table of settings, not 3."),
        ("shape.shape.period = 1.5", "shape.shape.period: must be a whole number, not 1.5."),
        ('shape.shape.factor = "chol"', "factor: unknown choice 'chol'. Did you mean 'cholesky'?"),
        ('shape.shape = "fixed"', 'shape: "with-path" adds a vector to a scatter'),
        ("selection = { offspring = 3, selected = 4 }", "selection.selected: cannot select 4 of 3"),
        ('step = "constant"\nStep = "constant"', "step: given twice"),
        ("format = 3", "format: this slsforge reads format 2, not 3."),
        ("summary = 3", "summary: must be text."),
        ("step = ", "not valid TOML"),
    ],
)
def test_a_mistake_gets_the_file_the_key_and_the_nearest_name(line, message, tmp_path):
    path = written(tmp_path, f'extends = "cma-es"\n{line}\n')
    with pytest.raises(sf.RecipeError) as caught:
        sf.recipe(path)
    assert str(caught.value).startswith(f"{path}: ")
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('extends = "cma"', "extends: unknown recipe 'cma'. Did you mean 'cma-es'"),
        ('extends = "gone.toml"', r"mine.toml: extends: .*gone.toml: cannot be read"),
        ('extends = "mine.toml"', "extends: the files extend each other in a cycle: mine.toml ->"),
        ('step = "constant"', "no answer for base, switch"),
        (MINE.encode("utf-16"), "not UTF-8"),
        ("#" * 2_000_000, "larger than the limit"),
        ('extends = "cma-es"\nshape' + ".shape" * 50 + '.part = "full"', "shape"),
    ],
    ids=range(7),
)
def test_a_file_that_is_no_recipe(text, message, tmp_path):
    with pytest.raises(sf.RecipeError, match=message):
        sf.recipe(written(tmp_path, text))


def test_a_cycle_through_two_files(tmp_path):
    written(tmp_path, 'extends = "b.toml"', "a.toml")
    written(tmp_path, 'extends = "a.toml"', "b.toml")
    with pytest.raises(sf.RecipeError, match=r"a\.toml -> b\.toml -> a\.toml"):
        sf.recipe(tmp_path / "a.toml")


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_every_line_end_is_read(tmp_path, end):
    (file := tmp_path / "mine.toml").write_bytes(
        f'extends = "xnes"{end}base = "cauchy"{end}'.encode()
    )
    assert sf.recipe(file) == sf.recipe("xnes").replace(base="cauchy")


def test_a_no_break_space_is_named(tmp_path):
    (file := tmp_path / "mine.toml").write_text('extends =\xa0"xnes"', "utf-8")
    with pytest.raises(sf.RecipeError, match="no-break space"):
        sf.recipe(file)
