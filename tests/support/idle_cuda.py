"""PyTorch's real CUDA build on a machine without a GPU.

Every check of devices is host code, which runs before a kernel is launched. So with NVIDIA's
libraries replaced by functions that do nothing, PyTorch still raises the errors and chooses the
devices that it would on a GPU. Only the numbers are missing: a kernel's output stays zero.

    python tests/support/idle_cuda.py PYTHON [ARG...]    runs an interpreter with the CUDA build
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCE = Path(__file__).with_suffix(".c")
NVIDIA_FUNCTION = re.compile(r"\b(?:cuda|cublas|cusolver|cusparse|cufft|cudnn)[A-Z]\w+(?=@)")
# PyTorch opens these two by name, and looks their functions up as it needs them.
OPENED = ("libcuda.so.1", "libnvrtc.so.12")
LOOKED_UP = """cuInit cuModuleLoadData cuModuleGetFunction cuLaunchKernel nvrtcCreateProgram
    nvrtcCompileProgram nvrtcGetCUBIN nvrtcGetPTX nvrtcDestroyProgram"""
# cuDNN's answers and the distributions' checks of values would need kernels that run.
PRELUDE = [
    "import torch, torch._dynamo",
    "torch.backends.cudnn.enabled = False",
    "torch.distributions.Distribution.set_default_validate_args(False)",
]


def build(python, folder):
    """Compile the stand-ins into `folder`, and return the variables that put them to use."""
    packages = Path(_output(python, "-c", "import site; print(site.getsitepackages()[0], end='')"))
    needed = _output("nm", "-Du", *packages.glob("torch/lib/*.so"))
    names = {*NVIDIA_FUNCTION.findall(needed), *LOOKED_UP.split()}
    names |= {"__cudaPushCallConfiguration", "__cudaPopCallConfiguration"}
    defaults = folder / "defaults.c"
    defaults.write_text(
        "".join(f"__attribute__((weak)) int {n}() {{ return 0; }}\n" for n in names)
    )
    headers = packages / "triton/backends/nvidia/include"
    for name in OPENED:
        options = ["-shared", "-fPIC", f"-I{headers}", f"-Wl,-soname,{name}"]
        _output("cc", *options, SOURCE, defaults, "-o", folder / name)
    return {
        "LD_PRELOAD": " ".join(str(folder / name) for name in OPENED),
        "PYTORCH_NO_CUDA_MEMORY_CACHING": "1",  # or an output would hold what another left there
        "USE_PYTORCH_KERNEL_CACHE": "0",  # real programs must not find our empty kernels
    }


def _output(*command):
    return subprocess.check_output(command, text=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        variables = build(sys.argv[1], Path(scratch))
        sys.exit(subprocess.call(sys.argv[1:], env=os.environ | variables))
