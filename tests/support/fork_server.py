"""Call functions in fresh processes that have already imported what is slow to import.

The server may be another interpreter, which has neither pytest nor placefix's dependencies. It
never computes, since forking a process that has can hang in OpenMP.
"""

import atexit
import gc
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

import placefix

SECONDS = 240  # a port that compiles at every step would otherwise run for hours
SEARCH_PATH = [Path(__file__).parent.parent, Path(placefix.__file__).parent.parent]


class ForkServer:
    def __init__(self, python, imports, **variables):
        self.imports = imports
        search_path = os.pathsep.join(map(str, SEARCH_PATH))
        self.process = subprocess.Popen(
            [python, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "OMP_NUM_THREADS": "1", "PYTHONPATH": search_path, **variables},
        )
        atexit.register(self.process.communicate)

    def call(self, function, *arguments, imports=()):
        """`imports` are further statements for the server to run, whose modules it then keeps."""
        with tempfile.NamedTemporaryFile() as result:
            call = pickle.dumps((function, arguments))
            pickle.dump(([*self.imports, *imports], call, result.name), self.process.stdin)
            self.process.stdin.flush()
            failure = pickle.load(self.process.stdout)
            assert failure is None, failure
            return pickle.load(result)


def serve():
    requests, answers = (os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    while requests.peek():
        pickle.dump(_failure_of(*pickle.load(requests)), answers)
        answers.flush()


def _failure_of(imports, call, result):
    try:
        exec("\n".join(imports), {})
    except Exception:
        return traceback.format_exc()
    gc.freeze()  # or each child's collector would visit, and so copy, all that was imported
    if (child := os.fork()) == 0:
        os._exit(_call(call, Path(result)))
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status == -signal.SIGALRM:
        return f"the process did not end in {SECONDS} seconds"
    return f"the process ended with status {status}" if status else None


def _call(call, result):
    signal.alarm(SECONDS)
    try:
        function, arguments = pickle.loads(call)
        result.write_bytes(pickle.dumps(function(*arguments)))
    except BaseException:
        traceback.print_exc()
        return 1
    sys.stdout.flush()
    return 0


if __name__ == "__main__":
    serve()
