"""Reads `[tool.placefix]` and chooses the rules that it names."""

from __future__ import annotations

import tomllib
from collections.abc import Collection, Iterable
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from placefix.engine.suppress import rules_named
from placefix.model.settings import DEFAULTS, Settings
from placefix.rule import Rule
from placefix.rules import all_rules
from placefix.source.file import SourceFile
from placefix.source.problem import FileProblem

_KEYS = ("select", "ignore", "exclude", "unsafe-fixes")


class SettingsError(Exception):
    """The settings are wrong. The message says where and how."""


def load_settings(start: Path) -> Settings:
    """Read the nearest `pyproject.toml` that has our table, from `start` upwards."""
    start = start.absolute()
    for folder in (start, *start.parents):
        path = folder / "pyproject.toml"
        try:
            if (table := _table(path)) is not None:
                return _settings(table, folder.resolve())
        except SettingsError as error:
            raise SettingsError(f"{path}: {error}") from None
    return DEFAULTS


def known_rules() -> dict[str, Rule]:
    """The rules of `check` and `fix`, and those of every migration target."""
    from placefix.migrate.targets import all_targets  # which most runs need not load

    rules = dict(all_rules())
    targets = [*all_targets().values()]
    for target in (*targets, *filter(None, (one.multi_device for one in targets))):
        for name, rule in target.rules.items():
            if name in rules and rule.manual not in rules[name].manual:  # two steps share the name
                both = f"{rules[name].manual} With `--to {target.name}`: {rule.manual}"
                rules[name] = replace(rule, docstring=both)
            rules.setdefault(name, rule)
    return rules


def check_rule_names(settings: Settings, extra_rules: Iterable[Rule] = ()) -> None:
    common = {*all_rules(), *(rule.name for rule in extra_rules)}
    for name in (*(settings.select or ()), *settings.ignore):
        if name not in common and name not in known_rules():
            raise SettingsError(unknown_name("rule", name, {*common, *known_rules()}))


def misspelt_ignores(files: Iterable[SourceFile]) -> list[FileProblem]:
    """A warning for each name in an ignore comment that is neither a rule nor a step."""
    return [
        file.problem(unknown_name("rule in an ignore comment:", name, known_rules()), line)
        for file in files
        for line, name in rules_named(file)
        if name not in all_rules() and name not in known_rules()
    ]


def chosen(rules: Iterable[Rule], settings: Settings) -> list[Rule]:
    selected = (rule for rule in rules if settings.select is None or rule.name in settings.select)
    return [rule for rule in selected if rule.name not in settings.ignore]


def unknown_name(kind: str, name: str, known: Collection[str]) -> str:
    nearest = get_close_matches(name.lower().replace("_", "-"), known, n=1, cutoff=0)
    return f"unknown {kind} {name!r}" + "".join(f"; did you mean {one!r}?" for one in nearest)


def _table(path: Path) -> object:
    try:
        text = path.read_bytes().decode("utf-8-sig")
        tool = tomllib.loads(text).get("tool")
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None
    except OSError as error:
        raise SettingsError(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingsError("is not UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        if "placefix" not in text:  # not ours to complain about
            return None
        raise SettingsError(f"is not valid TOML: {error}") from None
    return tool.get("placefix") if isinstance(tool, dict) else None


def _settings(table: object, root: Path) -> Settings:
    if not isinstance(table, dict):
        raise SettingsError("tool.placefix must be a table")
    for key in table:
        if key not in _KEYS:
            raise SettingsError(unknown_name("[tool.placefix] key", key, _KEYS))
    unsafe_fixes = table.get("unsafe-fixes", False)
    if not isinstance(unsafe_fixes, bool):
        raise SettingsError("unsafe-fixes must be true or false")
    select = _strings(table, "select") if "select" in table else None
    ignore, exclude = _strings(table, "ignore"), _strings(table, "exclude")
    settings = Settings(select, ignore, exclude, unsafe_fixes, root)
    check_rule_names(settings)
    return settings


def _strings(table: dict[str, object], key: str) -> tuple[str, ...]:
    value = table.get(key, [])
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise SettingsError(f'{key} must be a list of strings, such as {key} = ["..."]')
    return tuple(value)
