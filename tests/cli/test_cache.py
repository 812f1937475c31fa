"""The cache folder, and what can go wrong there."""

import gzip
import os

import pytest
from support.cli import BROKEN, create, placefix

from placefix.engine import store
from placefix.engine.store import Store


@pytest.fixture
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("elsewhere") / "cache"
    monkeypatch.setenv("PLACEFIX_CACHE_DIR", str(folder))
    create("a.py")
    return folder


def shown(*arguments):
    result = placefix("fix", "--dry-run", *arguments)
    return result.exit_code, result.stdout, result.stderr


def with_body(body):
    def replaced(data):
        return gzip.compress(gzip.decompress(data).partition(b"\n")[0] + b"\n" + body)

    return replaced


def with_a_call(data):
    return gzip.compress(gzip.decompress(data).replace(b"Outcome", b"exec"))


def test_it_is_outside_the_project_and_can_be_skipped(cache, tmp_path):
    cold = shown("--no-cache")
    placefix("check", "-", stdin=BROKEN)
    assert not cache.exists()
    assert shown() == shown() == cold
    assert (len([*cache.iterdir()]), [path.name for path in tmp_path.iterdir()]) == (1, ["a.py"])


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-20],
        lambda data: data[:60] + bytes([data[60] ^ 1]) + data[61:],
        lambda data: gzip.compress(b"\xff"),
        with_body(b"[1]"),
        with_body(b'{"paths": [], "probes": 3}'),
        with_a_call,
    ],
)
def test_a_damaged_entry_is_a_miss(cache, damage):
    cold = shown()
    [entry] = cache.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert shown() == cold


def test_a_folder_that_cannot_be_written_is_no_error(cache):
    cache.write_text("a file")
    assert shown() == shown("--no-cache")
    assert cache.read_text() == "a file"


def test_a_cached_fix_is_written(cache):
    shown()
    assert placefix("fix", "--yes").exit_code == 0
    assert placefix("check").exit_code == 0


def test_entries_of_another_key_or_user_are_not_read(tmp_path, monkeypatch):
    texts = Store(tmp_path)
    texts.put("one", "1")
    [first] = tmp_path.glob("*-cache")
    texts.put("two", "2")
    [second] = set(tmp_path.glob("*-cache")) - {first}
    second.write_bytes(first.read_bytes())
    assert (texts.get("one"), texts.get("two")) == ("1", None)
    monkeypatch.setattr(os, "getuid", lambda: first.stat().st_uid + 1)
    assert texts.get("one") is None


@pytest.mark.parametrize(("limit", "value"), [("MOST_BYTES", 250), ("MOST_ENTRIES", 2)])
def test_the_oldest_entries_make_room_and_other_files_stay(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(store, limit, value)
    texts, notes = Store(tmp_path), create("notes.txt", "x" * 1000)
    for key in "abc":
        for entry in tmp_path.glob("*-cache"):
            os.utime(entry, (0, entry.stat().st_mtime - 10))
        texts.put(key, key)
    assert ([texts.get(key) for key in "abc"], notes.exists()) == ([None, "b", "c"], True)
