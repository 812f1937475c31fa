"""The three things that placefix does with files. None of them writes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from placefix.analysis import Analysis
from placefix.engine.cache import Cache
from placefix.engine.garbage import collector_paused
from placefix.engine.outcome import Outcome
from placefix.engine.porting import Port
from placefix.engine.session import Progress, Stage, session_over
from placefix.engine.settings import check_rule_names, chosen
from placefix.engine.stack import on_a_long_stack
from placefix.engine.stepwise import Stepwise
from placefix.engine.store import Store
from placefix.engine.survey import Survey
from placefix.engine.units import of_units
from placefix.migrate.common.step import Target
from placefix.model.settings import DEFAULTS, Settings
from placefix.rule import Rule
from placefix.rules import all_rules
from placefix.source.file import SourceFile
from placefix.source.read import read_if_possible

Reader = Callable[[Path], SourceFile | None]


def check(
    files: Iterable[SourceFile],
    settings: Settings = DEFAULTS,
    *,
    progress: Progress | None = None,
    store: Store | None = None,
) -> Outcome:
    return _by_units(files, [], _rules(settings), False, progress, store)


def fix(
    files: Iterable[SourceFile],
    settings: Settings = DEFAULTS,
    *,
    progress: Progress | None = None,
    store: Store | None = None,
) -> Outcome:
    return _by_units(files, [_rules(settings)], [], settings.unsafe_fixes, progress, store)


def fix_stepwise(
    files: Iterable[SourceFile], settings: Settings, *, progress: Progress | None = None
) -> Stepwise:
    """The same fixes, for the caller to accept or decline in turn."""
    rules = _rules(settings)
    with collector_paused():
        analysis = Analysis(files, read=read_if_possible)
        with session_over(analysis, analysis.files.keys(), settings, progress) as session:
            return Stepwise(session, rules)


def migrate(
    files: Iterable[SourceFile],
    target: Target,
    settings: Settings = DEFAULTS,
    *,
    progress: Progress | None = None,
    read: Reader = read_if_possible,
) -> Outcome:
    """Apply the placement fixes and then the target's stages. What is left is work by hand."""
    own = target.rules.values()
    check_rule_names(settings, own)
    # A project's `select` lists what `check` looks for, and must not leave a port half done.
    if settings.select is not None and not any(rule.name in settings.select for rule in own):
        settings = replace(settings, select=(*settings.select, *(rule.name for rule in own)))
    with collector_paused():
        analysis = Analysis(files, read=read, select=target.select)
        return on_a_long_stack(Port(analysis, target, settings, progress).run)


def _rules(settings: Settings) -> list[Rule]:
    check_rule_names(settings)
    return chosen(all_rules().values(), settings)


def _by_units(
    files: Iterable[SourceFile],
    stages: Sequence[Stage],
    reports: Stage,
    unsafe_fixes: bool,
    progress: Progress | None,
    store: Store | None,
) -> Outcome:
    with collector_paused():
        analysis = Analysis(files, read=read_if_possible)
        question = [[rule.name for rule in stage] for stage in (*stages, reports)], unsafe_fixes
        cache = Cache(store, analysis.project, question) if store and analysis.files else None
        survey = Survey(analysis, stages, reports, unsafe_fixes, progress)
        if cache is None:
            return of_units(on_a_long_stack(lambda: survey.complete([])))
        units = on_a_long_stack(lambda: survey.complete(cache.load(), cache.read_by_outdated))
        cache.save(units)
    return of_units(units)
