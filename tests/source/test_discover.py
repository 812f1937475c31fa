from pathlib import Path

import pytest

from placefix.source.discover import discover


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def create(*names, text=""):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def found(*paths, exclude=()):
    files, problems = discover(map(Path, paths), exclude)
    assert not problems
    return [file.path.relative_to(Path.cwd()).as_posix() for file in files]


def test_a_folder_gives_its_python_files_and_notebooks_in_order():
    create("b.py", "a/c.py", "notes.txt", "._b.py", "folder.py/d.py")
    create("n.ipynb", ".ipynb_checkpoints/n.ipynb", text='{"cells": []}')
    assert found(".") == ["a/c.py", "b.py", "folder.py/d.py", "n.ipynb"]


def test_environments_are_known_by_their_content():
    create("any/pyvenv.cfg", "any/a.py", "conda/conda-meta/history", "conda/a.py", "env/maze.py")
    assert found(".") == ["env/maze.py"]


def test_the_innermost_gitignore_decides():
    create("gen_a.py", "out/a.py", "pkg/gen_b.py", "pkg/gen_c.py", "pkg/top.py", "top.py")
    create(".gitignore", text="\ufeffgen_*.py\r\nout/\r\n/top.py\r\n!\r\nbad\\")
    create("pkg/.gitignore", text="!gen_b.py")
    assert found(".") == ["pkg/gen_b.py", "pkg/top.py"]


def test_the_repository_around_a_folder_counts():
    create("pkg/a.py", "pkg/gen.py", "pkg/mine.py")
    create(".gitignore", text="pkg/gen.py")
    create(".git/info/exclude", text="mine.py")
    assert found("pkg") == ["pkg/a.py"]


def test_what_is_named_is_read_even_if_git_ignores_it():
    create(".git/HEAD", "out/a.py", "b.py", "script")
    create(".gitignore", text="out/\nb.py")
    assert found("out", "b.py", "script") == ["b.py", "out/a.py", "script"]


def test_exclude_also_holds_for_named_files():
    create("vendor/deep/a.py", "b.py")
    assert found(".", "vendor/deep/a.py", exclude=["vendor/"]) == ["b.py"]


def test_a_file_reached_twice_is_read_once():
    create("pkg/a.py")
    Path("link.py").symlink_to("pkg/a.py")
    Path("pkg/loop").symlink_to("..")
    assert found(".", "pkg", "pkg/../pkg/a.py", "link.py") == ["pkg/a.py"]


def test_a_link_out_of_the_named_folder_is_followed_only_when_named():
    create("elsewhere/a.py", "pkg/b.py")
    Path("pkg/a.py").symlink_to("../elsewhere/a.py")
    assert found("pkg") == ["pkg/b.py"]
    assert found("pkg/a.py") == ["elsewhere/a.py"]


def test_bad_files_do_not_stop_the_others():
    create("good.py")
    create("binary.py", text="\0")
    Path("loop.py").symlink_to("loop.py")
    files, problems = discover([Path(), Path("absent.py")])
    assert [file.path.name for file in files] == ["good.py"]
    assert {problem.path.name: problem.cause for problem in problems} == {
        "absent.py": "cannot be read: no such file or directory",
        "binary.py": "is binary: it holds a null byte",
        "loop.py": "is a link that leads nowhere",
    }
