"""Runs programs on XLA's CPU runtime: imports torch_xla once, and forks for each request.

This file runs in the interpreter that has torch_xla. Requests and answers are lines of JSON.
"""

import json
import os
import runpy
import signal
import sys
import tempfile
import traceback

os.environ.update(PJRT_DEVICE="CPU", OMP_NUM_THREADS="1")

import torch
import torch_xla.core.xla_model as xm
from torch_xla.debug import metrics

SECONDS = 240  # a port that compiles at every step would otherwise run for hours


def samples(name):
    return (metrics.metric_data(name) or (0,))[0]


def run(folder, arguments, environment):
    os.chdir(folder)
    os.environ.update(environment)
    sys.path.insert(0, folder)
    sys.argv = ["main.py", *arguments]
    torch.manual_seed(0)
    error = None
    # By descriptor, to catch launched processes and `xm.master_print` too.
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile() as ignored:
        os.dup2(output.fileno(), 1)
        os.dup2(ignored.fileno(), 2)
        try:
            runpy.run_path(f"{folder}/main.py", run_name="__main__")
            xm.wait_device_ops()
        except BaseException:
            error = traceback.format_exc()
        sys.stdout.flush()
        output.seek(0)
        printed = output.read()
    return {
        "output": printed,
        "error": error,
        "compiles": metrics.counter_value("UncachedCompile") or 0,
        "executions": samples("ExecuteTime"),
        "transfers": samples("TransferFromDeviceTime"),
    }


def serve():
    sys.dont_write_bytecode = True
    for line in sys.stdin:
        if (child := os.fork()) == 0:
            signal.alarm(SECONDS)
            with os.fdopen(os.dup(1), "w") as answers:
                print(json.dumps(run(**json.loads(line))), file=answers)
            os._exit(0)
        if status := os.waitpid(child, 0)[1]:
            print(json.dumps({"output": "", "error": f"died with status {status}"}), flush=True)


if __name__ == "__main__":
    serve()
