"""The files under analysis, with what is known about each kept until it changes."""

from __future__ import annotations

import ast
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from weakref import WeakSet

from placefix.interpreter import bodies, summaries
from placefix.interpreter.facts import Facts, Observations
from placefix.interpreter.frames import Snapshot
from placefix.interpreter.modules import Module, search_path, uses_torch
from placefix.interpreter.python import statements
from placefix.interpreter.trace import Trace
from placefix.interpreter.values import Function
from placefix.source.file import SourceFile
from placefix.source.problem import FileProblem
from placefix.source.syntax import parse

_RUNS_ON_XLA = re.compile(r"^(import|from) torch_xla\b", re.MULTILINE)
_NEVER_LOCAL = sys.stdlib_module_names | {"torch", "torch_xla", "numpy", "tqdm"}
_MANY_FILES = 500  # below this, memory is no concern
_RECURSION_LIMIT = 5000  # following one call takes a dozen of the analysis's own


class Project:
    def __init__(
        self,
        files: Iterable[SourceFile],
        *,
        read: Callable[[Path], SourceFile | None],
        traced: bool = False,
    ) -> None:
        self._files = {file.path: file for file in files}
        self._read = read
        self.is_traced = traced or any(map(_runs_on_xla, self._files.values()))
        self.summaries_under_way = 0
        self._modules: dict[Path, Module | None] = {}
        self._trees: dict[SourceFile, ast.Module] = {}  # of forgotten modules, still current
        self._checked: WeakSet[SourceFile] = WeakSet()
        self.star_providers: dict[tuple[Module, str], Module | None] = {}
        self._problems: dict[Path, FileProblem] = {}
        self._roots: dict[tuple[Path, str], list[Path]] = {}
        self._search_paths: dict[Path, list[Path]] = {}
        self._stems: dict[Path, Path | None] = {}
        self._entangled: dict[Path, set[Path]] = defaultdict(set)

    @property
    def files(self) -> Mapping[Path, SourceFile]:
        return self._files

    @property
    def problems(self) -> list[FileProblem]:
        return [problem for path, problem in self._problems.items() if path in self._files]

    def update(self, file: SourceFile) -> None:
        if file.path not in self._files:
            self._forget_layout()
        if not self.is_traced and _runs_on_xla(file):
            self.is_traced = True
            self._modules.clear()
        self._trees.pop(self._files.get(file.path, file), None)
        self._files[file.path] = file
        self._forget(file.path)

    def remove(self, path: Path) -> None:
        if file := self._files.pop(path, None):
            self._trees.pop(file, None)
        self._forget(path)
        self._forget_layout()

    def affected_by(self, paths: Iterable[Path]) -> set[Path]:
        """The named files that host tensors or followed calls tie to these, and these."""
        queue = list(paths)
        if self.is_traced:
            return set(self._files)
        seen = set(queue)
        for path in queue:
            fresh = self._entangled[path] - seen
            seen |= fresh
            queue += fresh
        return seen & self._files.keys()

    def analyze(self, paths: Iterable[Path] | None = None) -> Facts:
        wanted = sorted(self._files if paths is None else set(paths) & self._files.keys())
        modules = [m for path in wanted if self._may_matter(path) and (m := self.module(path))]
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
        try:
            for module in modules:
                self._finish(module)
        finally:
            sys.setrecursionlimit(limit)
        return self._facts([m for m in modules if m.file.path not in self._problems])

    def tree(self, path: Path) -> ast.Module | None:
        module = self.module(path)
        if module is None:
            return None
        bodies.restore(module)
        return module.tree

    def entangle(self, user: Module, used: Module) -> None:
        """Note that the findings of `user` rest on more than the signatures in `used`."""
        if user is not used:
            self._entangled[used.file.path].add(user.file.path)

    def start(self, module: Module) -> None:
        """Run the module's body, once."""
        if not module.has_started:
            module.has_started = True
            self._guarded(module, lambda: statements.run_block(module.frame, module.tree.body))
            if not module.uses_torch:
                self._release(module)

    def roots(self, folder: Path, package: str) -> list[Path]:
        """The folders in which a program in `folder` could find this top-level name."""
        if package in _NEVER_LOCAL:
            is_shadowed = folder / f"{package}.py" in self._files and not self.path_at(folder)
            return [folder] if is_shadowed else []
        if (folder, package) not in self._roots:
            if folder not in self._search_paths:
                self._search_paths[folder] = search_path(folder)
            self._roots[folder, package] = [
                root
                for root in self._search_paths[folder]
                if self.path_at(root / package) or (root / package).is_dir()
            ]
        return self._roots[folder, package]

    def path_at(self, stem: Path) -> Path | None:
        if stem not in self._stems:
            paths = (stem / "__init__.py", stem.parent / f"{stem.name}.py")
            self._stems[stem] = next((p for p in paths if p in self._files or p.is_file()), None)
        return self._stems[stem]

    def module(self, path: Path) -> Module | None:
        if path not in self._modules:
            self._modules[path] = None
            if file := self._files.get(path) or self._read(path):
                try:
                    tree = self._trees.pop(file, None) or parse(file)
                    self._modules[path] = Module(self, file, tree)
                except FileProblem as problem:
                    self._problems[path] = problem
        return self._modules[path]

    def _may_matter(self, path: Path) -> bool:
        """A library's file with no trace of PyTorch is checked for syntax, and its tree let go."""
        file = self._files[path]
        if (
            self.is_traced
            or path in self._modules
            or uses_torch(file.text)
            or "__main__" in file.text
        ):
            return True
        if not self.path_at(path.parent):
            return True
        if file not in self._checked:
            self._checked.add(file)
            try:
                parse(file)
            except FileProblem as problem:
                self._problems[path] = problem
        return False

    def _finish(self, module: Module) -> None:
        self.start(module)
        if not module.is_finished and (module.uses_torch or self.is_traced):
            module.is_finished = True
            self._guarded(module, lambda: summaries.summarise_all(module))
            self._release(module)

    def _release(self, module: Module) -> None:
        if not self.is_traced and len(self._files) > _MANY_FILES:
            bodies.release(module)

    def _guarded(self, module: Module, work: Callable[[], object]) -> None:
        try:
            work()
        except RecursionError:
            path = module.file.path
            self._problems[path] = FileProblem(path, "nested too deeply to analyse")
        except Exception as error:  # one file's surprise must not cost the user all the others
            path = module.file.path
            cause = f"not analysed, because of a bug in placefix ({error!r}); please report it"
            self._problems[path] = FileProblem(path, cause)

    def _forget(self, path: Path) -> None:
        """Drop a module, and those that hold its functions and classes."""
        self._problems.pop(path, None)
        self.star_providers.clear()
        stale = [path]
        for each in stale:
            if module := self._modules.pop(each, None):
                stale += module.importers
                if self._files.get(each) is module.file and not module.released:
                    self._trees[module.file] = module.tree

    def _forget_layout(self) -> None:
        """A file came or went, so imports may resolve differently."""
        for cache in (self._roots, self._search_paths, self._stems, self._modules):
            cache.clear()

    def _facts(self, modules: list[Module]) -> Facts:
        everything = [module.observations for module in self._modules.values() if module]
        known_callers = _only_called_with_known_arguments(everything)
        unsure = {module for module in modules if module.frame.run.default_place}

        def counts(snapshot: Snapshot) -> bool:
            run = snapshot.frame.run
            return run.entry is None or not (run.entry in known_callers or run.module in unsure)

        seen = [module.observations for module in modules]
        trace = Trace({module.file: module.tree for module in modules} if self.is_traced else {})
        for observed in seen:
            trace.absorb(t for entry, t in observed.traces.items() if entry not in known_callers)
        for observed in seen:
            trace.fill_in(t for entry, t in observed.traces.items() if entry in known_callers)
        return Facts(
            [fact for o in seen for fact in o.meetings if counts(fact.snapshot)],
            [fact for o in seen for fact in o.host_reads if counts(fact.snapshot)],
            [fact for o in seen for fact in o.late_moves if counts(fact.snapshot)],
            everything,
            known_callers,
            {module for path, module in self._modules.items() if module and path in self._files},
            trace,
        )


def _runs_on_xla(file: SourceFile) -> bool:
    return "torch_xla" in file.text and bool(_RUNS_ON_XLA.search(file.text))


def _only_called_with_known_arguments(everything: list[Observations]) -> set[Function]:
    """Functions for which real calls say more than "the arguments could be anywhere"."""
    known = {function for observed in everything for function in observed.followed}
    vague_calls: dict[Function | None, list[Function]] = defaultdict(list)
    for observed in everything:
        for caller, callee in observed.summarised:
            if callee in known:
                vague_calls[caller].append(callee)
    queue = [caller for caller in vague_calls if caller not in known]
    for caller in queue:
        reopened = known.intersection(vague_calls.get(caller, ()))
        known -= reopened
        queue += reopened
    return known
