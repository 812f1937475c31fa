"""The interpreters that run programs, and which of them a program needs."""

import ast
import os
import sys
from functools import cache
from importlib.util import find_spec

import pytest

from support.fork_server import ForkServer

XLA_VARIABLE = "PLACEFIX_XLA_PYTHON"
# Only the XLA environment has these: torchvision does not import beside the small CPU torch.
LIBRARIES = {
    "accelerate",
    "fastai",
    "lightning",
    "matplotlib",
    "pandas",
    "PIL",
    "pytorch_lightning",
    "safetensors",
    "scipy",
    "sklearn",
    "timm",
    "torchmetrics",
    "torchvision",
    "transformers",
}
# No download, no window, and no XLA merely because it is installed.
LIBRARY_VARIABLES = {"HF_HUB_OFFLINE": "1", "MPLBACKEND": "agg", "USE_TORCH_XLA": "0"}
# Where torch_xla is installed, Lightning would otherwise ask a cloud's metadata server for TPUs.
NO_TPU_QUERY = {"TPU_SKIP_MDS_QUERY": "1", "TPU_ACCELERATOR_TYPE": "v4-8"}
SIMULATOR = ["import numpy, torch, placefix.simulate.session, support.forked"]


def xla_python():
    """The interpreter with torch_xla, a CUDA build of torch and the libraries; or a skip."""
    return os.environ.get(XLA_VARIABLE) or pytest.skip("needs the XLA environment")


def in_fresh_process(function, *arguments):
    """Call a function of a support module, in a process that has imported torch."""
    return _torch_server().call(function, *arguments)


def with_libraries_of(sources, function, *arguments):
    """As `in_fresh_process`, in an interpreter that has what these sources import."""
    if imports := [statement for source in sources for statement in _library_imports(source)]:
        return _library_server().call(function, *arguments, imports=imports)
    return in_fresh_process(function, *arguments)


def with_libraries(function, *arguments):
    return _library_server().call(function, *arguments)


def with_torch_xla(function, *arguments):
    return _xla_server().call(function, *arguments)


def _library_imports(source):
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names=names):
                modules = [alias.name for alias in names]
                yield from (f"import {module}" for module in modules if _is_library(module))
            case ast.ImportFrom(module=module, level=0) if _is_library(module):
                yield ast.unparse(node)


def _is_library(module):
    return module.partition(".")[0] in LIBRARIES


@cache
def _torch_server():
    if not find_spec("torch"):
        pytest.skip("needs torch")
    return ForkServer(sys.executable, SIMULATOR)


@cache
def _library_server():
    return ForkServer(xla_python(), SIMULATOR, **LIBRARY_VARIABLES, **NO_TPU_QUERY)


@cache
def _xla_server():
    # torch imports _dynamo as soon as a program makes an optimizer.
    imports = ["import torch._dynamo, torch_xla.core.xla_model, support.forked"]
    return ForkServer(xla_python(), imports, PJRT_DEVICE="CPU", HF_HUB_OFFLINE="1", **NO_TPU_QUERY)
