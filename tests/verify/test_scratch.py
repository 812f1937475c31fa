"""A run in the scratch area sees its own writes, and the project stays as it was."""

import os
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest
from support.cli import create

from placefix.simulate.scratch.mirror import LARGEST_COPY
from placefix.verify.program import ON_DISK, Graft, Program, Version
from placefix.verify.scratch import lay_out

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses a POSIX shell")

LARGE = "x" * (LARGEST_COPY + 1)  # a file of this size is linked, not copied
HEADER = """\
import glob, os, shutil, sqlite3, subprocess, sys
from pathlib import Path
real, best = Path(sys.argv[1]), Path("runs/best.pt")
"""
WRITES = {
    "overwrite": "best.write_text('new'); assert best.read_text() == 'new'",
    "append": "open(best, 'a').write('y'); assert best.read_text().endswith('xy')",
    "by descriptor": "os.write(os.open(best, os.O_WRONLY), b'y'); assert open(best).read(1) == 'y'",
    "absolute path": "(real / best).write_text('new'); assert best.read_text() == 'new'",
    "resolved path": "best.resolve().write_text('new'); assert best.read_text() == 'new'",
    "beside the script": "Path(__file__).with_name('log').touch(); assert Path('log').exists()",
    "beside the project": "Path('../out').mkdir(); Path('../out/log').touch()",
    "through a link": "Path('latest').write_text('new'); assert open('latest').read() == 'new'",
    "rename": "os.replace('main.py', best); assert 'import' in best.read_text()",
    "copy": "shutil.copy('main.py', best); assert 'import' in best.read_text()",
    "delete a tree": "shutil.rmtree(real / 'runs'); assert not os.path.exists('runs')",
    "delete by pattern": "[os.remove(name) for name in glob.glob('runs/*.pt')]",
    "mode": "best.chmod(0o400)",
    "after chdir": "os.chdir(real / 'runs'); open('best.pt', 'w').close()",
    "database": "sqlite3.connect(real / 'a.db').execute('create table t (x)')",
    "shell": "os.system('echo new > runs/best.pt'); assert best.read_text() == 'new\\n'",
    "command": "subprocess.run(['rm', '-r', real / 'runs'], check=True); assert not best.exists()",
    "another Python": "subprocess.run([sys.executable, 'clean.py'], check=True)",
}


def contents(folder):
    return {
        path: (path.lstat().st_mode, path.is_file() and path.read_bytes())
        for path in folder.rglob("*")
    }


def run(code, tmp_path_factory, version=ON_DISK):
    create("main.py", HEADER + dedent(code))
    here, program = Path.cwd(), Program(Path(sys.executable), "main.py")
    before = contents(here.parent)
    scratch = lay_out(tmp_path_factory.mktemp("scratch") / "mirror", program, version)
    subprocess.run(
        [sys.executable, "main.py", here],
        cwd=scratch.path_of(here),
        env=os.environ | scratch.environment(),
        check=True,
    )
    assert contents(here.parent) == before
    return scratch


@pytest.mark.parametrize("code", WRITES.values(), ids=WRITES)
def test_the_project_is_kept(code, project, tmp_path_factory):
    Path("latest").symlink_to(create("runs/best.pt", LARGE))
    create("clean.py", "open('runs/best.pt', 'w').close()")
    run(code, tmp_path_factory)


def test_a_data_set_is_read_where_it_lies(project, tmp_path_factory):
    data = create("data/train/0.bin", LARGE)
    code = f"""
        (found,) = Path("data").rglob("*.bin")
        assert len(found.read_text()) == {len(LARGE)} and not found.is_symlink()
    """
    assert run(code, tmp_path_factory).path_of(project / data).is_symlink()


def test_a_version_replaces_adds_and_removes_files(project, tmp_path_factory):
    create("model.py", "SIZE = 1")
    create("later.py", "")
    files = {"model.py": b"SIZE = 2", "new/part.py": b"", "later.py": None}
    version = Version({project / name: content for name, content in files.items()})
    code = "import model, new.part; assert model.SIZE == 2 and not os.path.exists('later.py')"
    run(code, tmp_path_factory, version)


def test_an_original_in_another_folder_is_kept_too(project, tmp_path_factory):
    create("../original/runs/best.pt", LARGE)
    create("../original/main.py", HEADER + "assert best.exists(); best.write_text('new')")
    graft = Graft(project, project.with_name("original"))
    run("raise SystemExit('the port ran')", tmp_path_factory, Version(graft=graft))
