"""All that is known about a project, kept until a file changes, and the facts that rules read."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from itertools import starmap
from pathlib import Path

from placefix.interpreter.machine import Interpreter
from placefix.interpreter.trace import Trace, joined
from placefix.model.blind_spot import BlindSpot
from placefix.overlays import all_overlays
from placefix.placement.facts import PlacementFacts
from placefix.semantic.graph import ImportGraph
from placefix.semantic.project import Project, Reader
from placefix.semantic.syntax import Index, index_of
from placefix.source.file import SourceFile
from placefix.source.problem import FileProblem
from placefix.training.devices import imports_xla_outright
from placefix.training.program import Program


class Analysis:
    """With `is_traced`, the placement facts also say what each expression evaluated to."""

    def __init__(
        self, files: Iterable[SourceFile], *, read: Reader, is_traced: bool = False
    ) -> None:
        self.project = project = Project(files, read=read)
        overlays = all_overlays()
        # Mismatches matter only in code that runs, but a port has to cover every line.
        self._live = Interpreter(project, overlays, new_trace=Trace if is_traced else None)
        self._exhaustive = Interpreter(project, overlays, is_exhaustive=True, new_trace=Trace)
        self._graph = ImportGraph(project)
        self._programs: dict[tuple[Path, ...], Program] = {}
        self._in_programs: set[Path] = set()
        self._indices: dict[Path, Index] = {}  # kept so that an edit elsewhere does not free them

    @property
    def files(self) -> Mapping[Path, SourceFile]:
        return self.project.files

    @property
    def problems(self) -> list[FileProblem]:
        found = {**self._exhaustive.problems, **self._live.problems, **self.project.problems}
        return [problem for path, problem in found.items() if path in self.files]

    def blind_spots(self, paths: Iterable[Path]) -> list[BlindSpot]:
        """Of the runs that start in these files, one for each line."""
        spots = (spot for path in paths for spot in self._live.blind_spots.get(path, ()))
        ordered = sorted(spots, key=lambda spot: (spot.span.file.path, spot.span.start))
        return list({(one.span.file.path, one.span.line): one for one in ordered}.values())

    def update(self, file: SourceFile) -> None:
        is_new = file.path not in self.files
        self.project.update(file)
        self._forget(file.path, is_layout_changed=is_new)

    def remove(self, path: Path) -> None:
        self.project.remove(path)
        self._forget(path, is_layout_changed=True)

    def affected_by(self, paths: Iterable[Path]) -> set[Path]:
        """The named files whose findings an edit of these can change."""
        affected = self._live.affected_by(paths) & self.files.keys()
        if ported := affected & self._in_programs:
            affected.update(*self._graph.groups(ported))
        return affected

    def facts(self, paths: Iterable[Path] | None = None) -> Facts:
        return Facts(self, sorted(self.files if paths is None else self.files.keys() & paths))

    def placement(self, paths: Iterable[Path]) -> PlacementFacts:
        return PlacementFacts(self._live.interpret(paths), self.files)

    def programs(self, paths: Iterable[Path]) -> list[Program]:
        """The separate programs that these files are in. What one does says nothing of another."""
        groups = list(self._graph.groups(paths))
        for group in (group for group in groups if group not in self._programs):
            self._programs[group] = Program(self.project, self._exhaustive.interpret(group).alone())
            self._in_programs.update(group)
            self._indices |= {f.path: index_of(t) for f, t in self._programs[group].trees.items()}
        return [self._programs[group] for group in groups]

    def trace_at(self, statements: Mapping[ast.stmt, Path]) -> Trace:
        """What holds each time that one of these statements, in its file, is reached."""
        paths, traces = set(statements.values()), []
        for group, program in self._programs.items():
            if not paths.isdisjoint(group):
                traces.append(program.trace)
                paths -= {*group}
        if paths:
            probe = Interpreter(self.project, all_overlays(), new_trace=partial(Trace, statements))
            places = ((path, one.lineno) for one, path in statements.items() if path in paths)
            functions = set(starmap(self.project.address, places))
            traces.append(probe.repeat(self._live.entries_to(functions)).trace)
        return traces[0] if len(traces) == 1 else joined(traces)

    def imports_xla(self, path: Path) -> bool:
        module = self.project.module(path) if "torch_xla" in self.files[path].text else None
        return module is not None and imports_xla_outright(module.tree)

    def _forget(self, path: Path, *, is_layout_changed: bool) -> None:
        for interpreter in (self._live, self._exhaustive):
            interpreter.forget(path)
            if is_layout_changed:
                interpreter.forget_all()
        self._graph.forget(self.files if is_layout_changed else [path])
        self._indices.pop(path, None)
        is_stale = is_layout_changed or path not in self.files
        self._programs = {k: v for k, v in self._programs.items() if not is_stale and path not in k}


class Facts:
    """What holds in some of a project's files. Each kind is worked out when it is first read."""

    def __init__(self, analysis: Analysis, paths: list[Path]) -> None:
        self._analysis, self._paths = analysis, paths

    @cached_property
    def placement(self) -> PlacementFacts:
        return self._analysis.placement(self._paths)

    @cached_property
    def programs(self) -> list[Program]:
        return self._analysis.programs(self._paths)

    @cached_property
    def xla_programs(self) -> list[Program]:
        """Those of the programs that import torch_xla outright."""
        analysis = self._analysis
        starts = list(filter(analysis.imports_xla, analysis.files))
        programs = analysis.programs(starts) if starts else []
        return [one for one in programs if any(file.path in self._paths for file in one.trees)]
