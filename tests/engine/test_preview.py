from pathlib import Path

import pytest

from placefix.engine.apply import edited
from placefix.engine.preview import previews
from placefix.model.changes import AddKeyword, Edit, Replace
from placefix.model.finding import Finding, Fix, Label
from placefix.source.file import SourceFile


def finding_for(change):
    return Finding("", Label(change.file.span(change.nodes[0]), ""), "", fix=Fix((change,)))


def calls_in(text):
    file = SourceFile(Path("a.py"), text)
    return file, [statement.value for statement in file.parse().body]


def test_the_file_is_compiled_once_for_fixes_that_do_not_touch(monkeypatch):
    compiled = []
    monkeypatch.setattr(SourceFile, "compile", lambda file: compiled.append(file))
    file, calls = calls_in("f()\n" * 50)
    found = previews([finding_for(AddKeyword(file, call, "k", "1")) for call in calls])
    assert [one.edits[file] for one in found] == [[Edit(n, n, "k=1")] for n in range(2, 200, 4)]
    assert len(compiled) == 1


def test_only_the_fix_that_breaks_the_file_is_withheld():
    file, calls = calls_in("f()\n" * 5)
    changes = [AddKeyword(file, call, "k", "1") for call in calls]
    changes += [AddKeyword(file, calls[0], "k", "2"), Replace(file, calls[3].func, "(yield)")]
    *good, bad = previews([*map(finding_for, changes)])
    assert all(one.edits and one.finding.fix for one in good)
    assert (bad.edits, bad.finding.fix) == ({}, None)
    assert "would not compile" in bad.finding.note


@pytest.mark.parametrize("second", [[], [Edit(0, 1, ""), Edit(4, 4, "++")]])
def test_an_edited_file_knows_where_each_character_stood(second):
    file = SourceFile(Path("a.py"), "abcdef")
    result = edited(edited(file, [Edit(1, 1, "++"), Edit(3, 5, "+")]), second)
    for offset, character in enumerate(result.text):
        expected = None if character == "+" else file.text.index(character)
        assert result.original_offset(offset) == expected
