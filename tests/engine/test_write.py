import errno
import os
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from placefix.engine.outcome import FileChange, Outcome
from placefix.engine.write import write, write_copy
from placefix.source.read import read_source


@pytest.fixture
def paths(tmp_path):
    (tmp_path / "src").mkdir()
    paths = [tmp_path / "src" / f"{name}.py" for name in "abc"]
    for path in paths:
        path.write_text("old\n")
    return paths


def outcome_for(paths, tied=()):
    files = map(read_source, paths)
    changes = (FileChange(file, file.with_text(file.text.replace("old", "new"))) for file in files)
    return Outcome(changes=tuple(changes), tied=tuple(map(frozenset, tied)))


def contents(folder):
    return [path.read_text().strip() for path in sorted(folder.iterdir())]


def test_bytes_mode_and_links_are_kept(paths):
    a, b, c = paths
    a.write_bytes(b"# coding: latin-1\r\nold = '\xe9'\r\n")
    a.chmod(0o751)
    symbolic, hard = b.with_name("symbolic.py"), c.with_name("hard.py")
    symbolic.symlink_to(b)
    hard.hardlink_to(c)
    written = write(outcome_for([a, symbolic, c, hard]))
    assert not written.problems
    assert a.read_bytes() == b"# coding: latin-1\r\nnew = '\xe9'\r\n"
    assert a.stat().st_mode & 0o777 == 0o751
    assert symbolic.is_symlink() and b.read_text() == "new\n"
    assert hard.samefile(c) and c.read_text() == "new\n"
    assert len(list(a.parent.iterdir())) == 5


@pytest.mark.parametrize(
    ("spoil", "cause", "left"),
    [
        (lambda path: path.write_text("theirs"), "has changed since", ["old", "theirs", "new"]),
        (lambda path: path.chmod(0o444), "read-only", ["old", "old", "new"]),
        (Path.unlink, "no such file", ["old", "new"]),
    ],
)
def test_a_refused_file_holds_back_only_those_tied_to_it(paths, spoil, cause, left):
    a, b, c = paths
    outcome = outcome_for(paths, tied=[{a, b}])
    spoil(b)
    written = write(outcome)
    assert written.paths == [c]
    assert [problem.path for problem in written.problems] == [b, a]
    assert cause in written.problems[0].cause
    assert contents(a.parent) == left


def failing_on(monkeypatch, victim, error):
    replace = Path.replace

    def fail(self, target):
        if target == victim:
            raise error
        return replace(self, target)

    monkeypatch.setattr(Path, "replace", fail)


def test_a_failure_midway_takes_earlier_files_back(paths, monkeypatch):
    a, b, c = paths
    failing_on(monkeypatch, c, OSError(errno.EIO, os.strerror(errno.EIO)))
    written = write(outcome_for(paths, tied=[{a, b}, {b, c}]))
    assert (written.paths, len(written.problems)) == ([], 3)
    assert contents(a.parent) == ["old"] * 3


def test_so_does_an_interrupt(paths, monkeypatch):
    failing_on(monkeypatch, paths[2], KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        write(outcome_for(paths, tied=[paths]))
    assert contents(paths[0].parent) == ["old"] * 3


@pytest.mark.parametrize("name", ["deep/port", "src/port"])
def test_a_copy_of_a_folder_is_whole(paths, tmp_path, name):
    written = write_copy(outcome_for(paths[:1]), tmp_path / "src", tmp_path / name)
    assert written.paths == [tmp_path / name / "a.py"]
    assert contents(tmp_path / name) == ["new", "old", "old"]
    assert paths[0].read_text() == "old\n"


def test_a_copy_of_a_file_overwrites_nothing(paths):
    a, b, _ = paths
    assert "already exists" in write_copy(outcome_for([a]), a, b).problems[0].cause
    assert write_copy(outcome_for([a]), a, a.with_name("z.py")).paths == [a.with_name("z.py")]
    assert contents(a.parent) == ["old", "old", "old", "new"]


@pytest.fixture
def terminated_after(monkeypatch):
    """Sends SIGTERM after each call of a function; the handler exits, as the default would."""

    def arrange(module, name):
        function = vars(module)[name]

        def interrupted(*arguments, **options):
            function(*arguments, **options)
            signal.raise_signal(signal.SIGTERM)

        monkeypatch.setattr(module, name, interrupted)

    usual = signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    yield arrange
    signal.signal(signal.SIGTERM, usual)


def test_a_signal_waits_for_the_files_of_one_fix(paths, terminated_after):
    terminated_after(os, "replace")
    with pytest.raises(SystemExit):
        write(outcome_for(paths, tied=[paths[:2]]))
    assert contents(paths[0].parent) == ["new", "new", "old"]


def test_a_signal_ends_a_copy_and_leaves_nothing(paths, tmp_path, terminated_after):
    terminated_after(shutil, "copy2")
    with pytest.raises(SystemExit):
        write_copy(outcome_for(paths), tmp_path / "src", tmp_path / "copy")
    assert [path.name for path in tmp_path.iterdir()] == ["src"]


def test_another_thread_can_write(paths):
    with ThreadPoolExecutor() as pool:
        assert pool.submit(write, outcome_for(paths)).result().paths == paths
