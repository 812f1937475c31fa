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
from placefix.source.file import SourceFile
from placefix.source.problem import FileProblem
from placefix.training.devices import imports_xla_outright
from placefix.training.program import Program
from placefix.training.programs import Programs, Selection, all_files


class Analysis:
    """With `is_traced`, the placement facts also say what each expression evaluated to."""

    def __init__(
        self,
        files: Iterable[SourceFile],
        *,
        read: Reader,
        is_traced: bool = False,
        select: Selection = all_files,
    ) -> None:
        self.project = project = Project(files, read=read)
        overlays = all_overlays()
        # Mismatches matter only in code that runs, but a port has to cover every line.
        self._live = Interpreter(project, overlays, new_trace=Trace if is_traced else None)
        self._exhaustive = Interpreter(project, overlays, is_exhaustive=True, new_trace=Trace)
        self._graph = ImportGraph(project)
        self._programs = Programs(self._exhaustive, self._graph, select)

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
        return affected | self._programs.affected_by(affected)

    def facts(self, paths: Iterable[Path] | None = None) -> Facts:
        return Facts(self, sorted(self.files if paths is None else self.files.keys() & paths))

    def placement(self, paths: Iterable[Path]) -> PlacementFacts:
        return PlacementFacts(self._live.interpret(paths), self.files)

    def programs(self, paths: Iterable[Path]) -> list[Program]:
        return self._programs.of(paths)

    def trace_at(self, statements: Mapping[ast.stmt, Path]) -> Trace:
        """What holds each time that one of these statements, in its file, is reached."""
        paths, traces = set(statements.values()), []
        for program in self._programs:
            if shared := paths & {file.path for file in program.trees}:
                traces.append(program.trace)
                paths -= shared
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
        self._programs.forget(path)
        if is_layout_changed:
            self._programs.forget_all()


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
