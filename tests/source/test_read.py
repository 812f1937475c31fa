import os
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
from support.cli import BROKEN, repaired

from placefix import fix_source
from placefix.source import read
from placefix.source.file import SourceFile
from placefix.source.problem import FileProblem
from placefix.source.read import read_if_possible, read_source
from placefix.source.syntax import parse


@pytest.fixture
def load(tmp_path):
    def load(data):
        (tmp_path / "a.py").write_bytes(data)
        return read_source(tmp_path / "a.py")

    return load


@pytest.mark.parametrize(
    ("data", "value"),
    [
        ("x = 'é'\n".encode(), "é"),
        ("x = 'é'\r\n".encode("utf-8-sig"), "é"),
        ("# coding: utf-8\nx = 'é'".encode("utf-8-sig"), "é"),
        ("# -*- coding: latin-1 -*- é\nx = 'é'\n".encode("latin-1"), "é"),
        ("#!/bin/python\r# coding=cp1252\rx = '€'\r".encode("cp1252"), "€"),
        ("\n# vim: fileencoding=gbk\nx = '张量'\n".encode("gbk"), "张量"),
        ("# coding: utf-8-unix\nx = 'é'\n".encode(), "é"),
        ("y = 1\n# coding: latin-1\nx = 'é'\n".encode(), "é"),
        ("\f\ny = '\u2028'\r\nx = 'é'\n".encode(), "é"),
    ],
)
def test_text_is_decoded_as_python_does_and_written_back_unchanged(load, data, value):
    file = load(data)
    assert file.code(parse(file).body[-1].value) == repr(value)
    assert file.encode() == data


@pytest.mark.parametrize(
    ("data", "line", "cause"),
    [
        (b"x = 1\r\n\0\1", 2, "binary"),
        ("x = 1".encode("utf-16"), 1, "UTF-16"),
        (b"x = 1\ny = '\xe9'\n", 2, "0xe9 is not valid utf-8"),
        (b"\xef\xbb\xbf\n\n\xe9", 3, "0xe9 is not valid utf-8"),
        (b"\n# coding: klingon\n", 2, "unknown encoding 'klingon'"),
        (b"# coding: rot13\n", 1, "unknown encoding"),
        (b"# coding: cp932\nx = '\x87\x90'\n", None, "byte for byte"),
        (b"x = 1\nprint 'a'\n", 2, "Python 2"),
        (b"try:\n    pass\nfinally:\n    raise E, 'e'\n", 4, "Python 2"),
        (b"x = 10L\n", 1, "Python 2"),
        (b"x = 1\ny = (\n", 2, "never closed"),
        (b"x = " + b"(" * 500 + b")" * 500, 1, "too deeply"),
        (b"x = " + b"1 + " * 50_000 + b"1", None, "too deeply"),
        (b"x = " + b"-" * 50_000 + b"1", None, "too deeply"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_is_named_with_its_line_and_cause(load, data, line, cause):
    with pytest.raises(FileProblem, match=cause) as caught:
        parse(load(data))
    assert (caught.value.path.name, caught.value.line) == ("a.py", line)


@pytest.mark.parametrize(
    ("minor", "code"),
    [
        (12, "type X = int"),
        (12, "def f[T](x): pass"),
        (12, "class A[T]: pass"),
        (12, 'x = f"{d["k"]}"'),
        (14, 'x = t"{y}"'),
        (15, "lazy import os"),
        (15, "flat = [*row for row in rows]"),
    ],
)
def test_newer_syntax_is_repaired_or_suggests_a_newer_python(load, minor, code):
    if sys.version_info >= (3, minor):
        assert fix_source(f"{code}\n{BROKEN}").source == f"{code}\n{repaired(BROKEN)}"
    else:
        with pytest.raises(FileProblem, match=rf"looks like Python 3\.{minor}"):
            parse(load(code.encode()))


@pytest.mark.parametrize("code", ["x = = 1", 'print(f"{x}" 1)', "def f(:", "print(t"])
def test_a_plain_mistake_is_blamed_on_no_version(load, code):
    with pytest.raises(FileProblem) as caught:
        parse(load(code.encode()))
    assert "Python" not in caught.value.cause


def test_a_character_that_the_encoding_lacks_is_refused(load):
    file = load(b"# coding: ascii\n")
    with pytest.raises(FileProblem, match="cannot be written in ascii") as caught:
        file.with_text(file.text + "é = 1\n").encode()
    assert caught.value.line == 2


def test_the_size_limit_is_stated(load):
    with pytest.raises(FileProblem, match="over the limit of 5 MB"):
        load(b"#" * (read.CODE_LIMIT + 1))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "a.py")
    with pytest.raises(FileProblem, match="not a regular file"):
        read_source(tmp_path / "a.py")


def test_an_absent_module_is_no_error(tmp_path):
    assert read_if_possible(tmp_path / "a.py") is None


@pytest.mark.parametrize(
    ("middle", "compiles"),
    [
        ("\ndef g(): ...\n", True),
        ('"""\n\ndef g(\n"""\n', True),
        ("\ndef g(): ...\nreturn\n", False),
    ],
)
def test_a_long_file_compiles_in_pieces_as_it_would_whole(middle, compiles):
    file = SourceFile(Path("long.py"), f"# {'x' * 200_000}\n{middle}")
    with nullcontext() if compiles else pytest.raises(SyntaxError):
        file.compile()


def test_parsing_leaves_no_copy_on_a_text_that_is_not_ascii(load):
    file = load("x = 'é'\n".encode())
    size = sys.getsizeof(file.text)
    parse(file)
    assert sys.getsizeof(file.text) == size
