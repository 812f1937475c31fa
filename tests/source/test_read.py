import os
import sys

import pytest

from placefix.source import read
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
        (b"try:\n    pass\nexcept E, e:\n    pass\n", 3, "Python 2"),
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


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="this Python reads these")
@pytest.mark.parametrize(
    "code", ["type X = int", "def f[T](x): pass", "class A[T]: pass", 'x = f"{d["k"]}"']
)
def test_newer_syntax_suggests_a_newer_python(load, code):
    with pytest.raises(FileProblem, match=r"looks like Python 3\.12"):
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
