"""Find the programs under tests/fixtures, and hand them to the engine."""

import os
import re
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from placefix.engine import run
from placefix.model.settings import Settings
from placefix.source.discover import discover
from support.programs import write_files

ROOT = Path(__file__).parent.parent / "fixtures"
UPDATE_VARIABLE = "PLACEFIX_UPDATE_FIXTURES"


@dataclass(frozen=True)
class Case:
    """`<case>.py` with `<case>.fixed.py`, or a folder: `<case>/before` with `<case>/after`."""

    path: Path

    def __str__(self):
        return self.path.relative_to(ROOT).with_suffix("").as_posix().partition("/")[2]

    @property
    def rule(self):
        return self.path.parent.name

    @property
    def program(self):
        before = self.path / "before"
        return read_program(before if before.is_dir() else self.path)

    @property
    def is_unsafe(self):
        return self.program["main.py"].startswith("# unsafe")

    @property
    def settings(self):
        return Settings(unsafe_fixes=self.is_unsafe)

    @property
    def expected_path(self):
        return self.path / "after" if self.path.is_dir() else self.path.with_suffix(".fixed.py")

    @property
    def expected(self):
        assert self.expected_path.exists(), f"set {UPDATE_VARIABLE}=1 to write the expected result"
        return read_program(self.expected_path)

    def assert_result(self, program):
        if os.environ.get(UPDATE_VARIABLE):
            if self.path.is_dir():
                write_files(self.expected_path, program)
            else:
                self.expected_path.write_bytes(program["main.py"].encode())
        expected = self.expected
        assert program.keys() == expected.keys()
        for name, text in program.items():
            assert text == expected[name], name


def cases(pattern):
    return [
        Case(path)
        for path in sorted(ROOT.glob(pattern))
        if path.name != "__pycache__"
        and (path.is_dir() or (path.suffix == ".py" and not path.name.endswith(".fixed.py")))
    ]


def read_program(path):
    """A program is a mapping from relative path to text; a lone file becomes `main.py`."""
    if path.is_file():
        return {"main.py": path.read_bytes().decode()}
    files = sorted(path.rglob("*.py"))
    return {file.relative_to(path).as_posix(): file.read_bytes().decode() for file in files}


@contextmanager
def on_disk(program):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        write_files(folder, program)
        yield folder


def _outcome(action, program, settings):
    with on_disk(program) as folder:
        found = discover([folder])
        outcome = action(found.files, settings)
        assert [*found.problems, *outcome.problems] == []
        return outcome, folder


def check(program, settings):
    return _outcome(run.check, program, settings)[0].findings


def fix(program, settings):
    """The fixed program, and the engine's outcome."""
    outcome, folder = _outcome(run.fix, program, settings)
    changed = {
        change.after.path.relative_to(folder).as_posix(): change.after.text
        for change in outcome.changes
    }
    return {**program, **changed}, outcome


def describe(findings):
    return [
        f"{finding.at.span.file.path.name}:{finding.at.span.line} {finding.rule}: {finding.message}"
        for finding in findings
    ]


def with_crlf(program):
    return {name: text.replace("\n", "\r\n") for name, text in program.items()}


def with_tabs(program):
    def tabs(match):
        return "\t" * (len(match[0]) // 4)

    return {name: re.sub(r"(?m)^(    )+", tabs, text) for name, text in program.items()}
