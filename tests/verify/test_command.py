"""`placefix verify` from outside, with a real interpreter."""

import json
import os
import signal
import subprocess
import sys
import time
import venv
from pathlib import Path

import pytest
from support import conformance
from support.cli import COMMAND, create, notebook, placefix

import placefix as package

pytestmark = pytest.mark.slow

CUDA_BUILD = os.environ.get("PLACEFIX_XLA_PYTHON")
needs_cuda_build = pytest.mark.skipif(not CUDA_BUILD, reason="PLACEFIX_XLA_PYTHON is not set")

BROKEN = """\
import sys
import torch
x = torch.ones(2, device="cuda" if torch.cuda.is_available() else "cpu")
offset = torch.ones(2)
print("result", (x + offset).sum().item(), sys.argv[1:])
"""


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def verify(*arguments, python=sys.executable):
    command = [*COMMAND, "verify", "--python", python, *arguments]
    return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)


@pytest.mark.parametrize(
    "python",
    [sys.executable, pytest.param(CUDA_BUILD, marks=needs_cuda_build)],
    ids=["this torch", "CUDA build"],
)
def test_passes_arguments_and_output_through_and_reports(python):
    create("train.py", BROKEN)
    done = verify("train.py", "--steps", "-m", python=python)
    assert done.stdout.startswith("result 4.0 ['--steps', '-m']\n")
    assert "--> train.py:4:10" in done.stdout
    assert "at train.py:5 (1 time)" in done.stdout
    assert done.returncode == 1


@needs_cuda_build
def test_the_conformance_table_holds_on_the_cuda_build():
    variables = {**os.environ, "PYTHONPATH": str(Path(package.__file__).parent.parent)}
    code = f"import runpy; runpy.run_path({conformance.__file__!r}, run_name='__main__')"
    output = subprocess.check_output([CUDA_BUILD, "-c", code], env=variables)
    assert json.loads(output) == conformance.ROWS


@needs_cuda_build
def test_a_triton_kernel_gets_a_clear_message():
    create(
        "train.py",
        "import torch, triton\n@triton.jit\ndef kernel(x):\n    pass\n"
        "kernel[(1,)](torch.ones(1).cuda())\n",
    )
    done = verify("train.py", python=CUDA_BUILD)
    assert "error: train.py:5: a Triton kernel cannot be simulated" in done.stderr
    assert done.returncode == 2


def test_a_clean_module_with_a_spawned_process():
    create("tool/__init__.py", "")
    create(
        "tool/train.py",
        "import torch\n"
        "def work(rank, x):\n    print((x + torch.ones(1).cuda()).device, x.device)\n"
        'if __name__ == "__main__":\n'
        "    torch.multiprocessing.spawn(work, (torch.ones(1).cuda(),))\n",
    )
    done = verify("-m", "tool.train")
    assert (done.stdout, done.returncode) == ("cuda:0 cuda:0\n", 0)
    assert "No mismatches" in done.stderr


def test_a_notebook_as_json():
    cells = "!pip install torch\nimport torch", "y = torch.ones(2)", "print(y.cuda() + y)"
    create("study/a.ipynb", notebook(*cells))
    done = verify("--output-format", "json", "study/a.ipynb")
    (finding,) = json.loads(done.stdout)
    assert (finding["path"], finding["cell"], finding["line"]) == ("study/a.ipynb", 2, 1)
    assert finding["related"]["cell"] == 3
    assert "tensor([2., 2.], device='cuda:0')" in done.stderr


def test_another_failure_is_shown_along_with_the_mismatches():
    create("train.py", BROKEN + "{}['rate']\n")
    done = verify("--output-format", "concise", "train.py")
    assert "train.py:4:10: " in done.stdout
    assert done.stderr.count('File "') == 1
    assert "error: train.py:6: the program failed: KeyError: 'rate'" in done.stderr
    assert done.returncode == 2


def test_a_crash_loses_no_mismatch():
    create("train.py", BROKEN + "import os; os._exit(7)\n")
    done = verify("train.py")
    assert "train.py:4:10" in done.stdout
    assert "exit status 7" in done.stderr
    assert done.returncode == 2


@pytest.mark.skipif(os.name != "posix", reason="signals a process group")
def test_ctrl_c_still_gives_the_report():
    create("train.py", BROKEN + "sys.stdout.flush()\nsys.stdin.read()\n")
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [*COMMAND, "verify", "--python", sys.executable, "train.py"]

    def as_in_a_terminal():
        os.setsid()
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(command, text=True, preexec_fn=as_in_a_terminal, **pipes) as process:
        assert process.stdout.readline().startswith("result")
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait() == 1
        assert "train.py:4:10" in process.stdout.read()
        assert process.stderr.read().startswith("1 mismatch before the run was interrupted.")


def test_the_active_environment_lacks_torch(tmp_path):
    create("train.py", BROKEN)
    venv.create(tmp_path / "bare", symlinks=os.name == "posix")
    done = placefix("verify", "train.py", VIRTUAL_ENV=str(tmp_path / "bare"), PYTHONPATH=None)
    assert "bare" in done.stderr
    assert "torch is not installed" in done.stderr
    assert done.exit_code == 2


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["absent.py"], "absent.py: cannot be read"),
        (["--python", "no-such-python", "train.py"], "no such interpreter"),
        (["--yes", "train.py"], "need --fix"),
        (["--fix", "--output-format", "json", "train.py"], "cannot be combined"),
        (["broken.ipynb"], "broken.ipynb:cell 1"),
    ],
)
def test_wrong_usage(arguments, words):
    create("train.py", BROKEN)
    create("broken.ipynb", notebook("x = ("))
    done = placefix("verify", *arguments)
    assert words in done.stderr
    assert done.exit_code == 2


def test_help_says_that_it_runs_the_code():
    assert "runs your code for real" in placefix("verify", "--help").stdout


def test_fix_shows_a_patch_and_writes_only_with_consent():
    program = BROKEN.replace("offset = torch.ones", 'offset = vars(torch)["ONES".lower()]')
    script = create("train.py", program)
    preview = verify("--fix", "--dry-run", "train.py")
    assert preview.stdout.startswith("--- a/train.py")
    assert (script.read_text(), preview.returncode) == (program, 1)
    done = verify("--fix", "--yes", "train.py")
    assert "(x + offset.to(x.device))" in script.read_text()
    assert done.returncode == 0


def test_fix_refuses_a_file_that_changed_during_the_run():
    script = create("train.py", BROKEN)
    os.utime(script, (0, time.time() + 3600))
    done = verify("--fix", "--yes", "train.py")
    assert "train.py: changed during the run" in done.stderr
    assert "offset = torch.ones(2)\n" in script.read_text()
    assert done.returncode == 2


def test_a_program_that_restarts_itself_and_catches_everything_is_followed_and_stopped():
    restart = "import os, sys\nsys.argv[1:] or os.execl(sys.executable, 'python', __file__, 'x')\n"
    loop = """\
optimizer = torch.optim.SGD([x.requires_grad_()], lr=1)
for _ in range(9):
    try:
        open("log", "a").write("step")
        optimizer.step()
        print("stepped")
    except:
        pass
"""
    create("train.py", restart + BROKEN + loop)
    done = verify("--scratch", "--steps", "2", "train.py")
    assert "1 mismatch in the first 2 training steps." in done.stderr
    assert (done.stdout.count("stepped"), os.listdir()) == (1, ["train.py"])  # noqa: PTH208


def test_a_missing_torch_xla_gets_an_install_command():
    create("train.py", BROKEN)
    done = verify("--on", "xla", "train.py")
    assert "pip install" in done.stderr
    assert done.returncode == 2
