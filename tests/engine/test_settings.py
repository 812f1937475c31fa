import pytest

from placefix.engine.settings import SettingsError, chosen, load_settings
from placefix.model.settings import Settings
from placefix.rules import all_rules

RULE = next(iter(all_rules()))


def test_the_nearest_table_counts(tmp_path):
    inner = tmp_path / "a" / "b"
    inner.mkdir(parents=True)
    (inner / "pyproject.toml").write_text("[tool.other]\n")
    (inner.parent / "pyproject.toml").write_text("not [ toml, and not ours")
    (tmp_path / "pyproject.toml").write_text(
        f'[tool.placefix]\nignore = ["{RULE}"]\nexclude = ["x/"]\nunsafe-fixes = true\n'
    )
    assert load_settings(inner / "file.py") == Settings(None, (RULE,), ("x/",), True, tmp_path)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("unsafe_fixes = true", "did you mean 'unsafe-fixes'"),
        (f'select = ["{RULE[:-1]}"]', f"did you mean '{RULE}'"),
        ('exclude = "build"', "exclude must be a list of strings"),
        ("ignore = [1]", "ignore must be a list of strings"),
        ('unsafe-fixes = "yes"', "must be true or false"),
        ("select = [", "is not valid TOML"),
    ],
)
def test_errors_name_the_file_and_the_cause(tmp_path, table, message):
    (tmp_path / "pyproject.toml").write_text(f"[tool.placefix]\n{table}\n")
    with pytest.raises(SettingsError, match=f"pyproject.toml: .*{message}"):
        load_settings(tmp_path)


def test_ignore_wins_over_select():
    first, second, *_ = rules = list(all_rules().values())
    settings = Settings(select=(first.name, second.name), ignore=(first.name,))
    assert chosen(rules, settings) == [second]
