"""The real process, on a real terminal or pipe."""

import os
import signal
import subprocess
from importlib.metadata import version

import pytest
from support.cli import BROKEN, COMMAND, create, placefix, repaired

from placefix.engine.settings import known_rules

pty = pytest.importorskip("pty")


class Terminal:
    def __init__(self, *arguments, **variables):
        self.device, child = pty.openpty()
        paths = {name: os.environ.get(name, "") for name in ("PATH", "PYTHONPATH")}
        environment = {**paths, "TERM": "xterm", **variables}
        self.process = subprocess.Popen(
            [*COMMAND, *arguments],
            stdin=child,
            stdout=child,
            stderr=child,
            env=environment,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        os.close(child)
        self.screen = b""

    def read(self, until=None):
        while until is None or until not in self.screen:
            try:
                data = os.read(self.device, 4096)
            except OSError:  # Linux reports the end so
                data = b""
            if not data:
                break
            self.screen += data
        return self.screen

    def finish(self, typed=b""):
        os.write(self.device, typed)
        self.read()
        os.close(self.device)
        return self.process.wait()


@pytest.mark.parametrize(("typed", "agrees"), [(b"y\n", True), (b"\n", False), (b"\x04", False)])
def test_the_diff_comes_in_colour_before_the_question(typed, agrees):
    path = create("a.py")
    terminal = Terminal("fix")
    assert b"\x1b[32m+    filler = " in terminal.read(until=b"[y/N]")
    assert path.read_text() == BROKEN
    assert terminal.finish(typed) == (0 if agrees else 1)
    assert path.read_text() == (repaired(BROKEN) if agrees else BROKEN)


def test_an_edit_made_during_the_question_is_kept():
    path = create("a.py")
    terminal = Terminal("fix")
    terminal.read(until=b"[y/N]")
    path.write_text("mine")
    assert terminal.finish(b"y\n") == 2
    assert b"has changed since it was read" in terminal.screen
    assert path.read_text() == "mine"


def test_ctrl_c_writes_nothing_and_shows_no_traceback():
    path = create("a.py")
    terminal = Terminal("fix")
    terminal.read(until=b"[y/N]")
    terminal.process.send_signal(signal.SIGINT)
    # Python sees a signal that comes just before a read only when that read returns.
    assert terminal.finish(b"y\n") == 130
    assert b"Traceback" not in terminal.screen
    assert path.read_text() == BROKEN


def test_no_color_is_respected():
    create("a.py")
    terminal = Terminal("fix", "--dry-run", NO_COLOR="1")
    assert terminal.finish() == 1
    assert b"\n-    filler = torch.zeros(3)\r\n+    filler = " in terminal.screen


def test_a_closed_pipe_does_not_stop_the_work():
    path = create("a.py")
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "fix", "--yes"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"Wrote 1 fix in 1 file.\n")
    assert path.read_text() == repaired(BROKEN)


def test_an_ascii_terminal_can_show_any_code():
    create("é.py")
    environment = {**os.environ, "PYTHONIOENCODING": "ascii"}
    done = subprocess.run([*COMMAND, "check"], capture_output=True, env=environment)
    assert done.returncode == 1
    assert b"\\xe9.py:5:14" in done.stdout


def test_the_shell_completes_rule_names():
    rule = next(iter(known_rules()))
    words = {"COMP_WORDS": f"placefix check --select {rule[:-1]}", "COMP_CWORD": "3"}
    assert rule in placefix(_PLACEFIX_COMPLETE="complete_bash", **words).stdout.split()


def test_version():
    assert placefix("--version").stdout == f"placefix {version('placefix')}\n"


@pytest.mark.parametrize(
    ("typed", "changed"),
    [(b"y\nn\ny\n", "ac"), (b"n\nwhat\nA\n", "bc"), (b"yes\nq\n", "a"), (b"n\n\x04", "")],
)
def test_interactive_writes_what_was_accepted(typed, changed):
    paths = [create(f"{name}.py") for name in "abc"]
    terminal = Terminal("fix", "--interactive")
    assert b"b.py" not in terminal.read(until=b"[y,n,a,q,?]")
    assert terminal.finish(typed) == 1
    expected = [repaired(BROKEN) if path.stem in changed else BROKEN for path in paths]
    assert [path.read_text() for path in paths] == expected


@pytest.mark.parametrize(
    ("arguments", "cause"), [([], "a terminal"), (["-"], "name files"), (["--yes"], "combined")]
)
def test_interactive_needs_someone_to_ask(arguments, cause):
    path = create("a.py")
    result = placefix("fix", "-i", *arguments, stdin="y\n")
    assert cause in result.stderr
    assert (result.exit_code, path.read_text()) == (2, BROKEN)
