"""The spellings of `torch.accelerator`, as PyTorch has had them since 2.6."""

from __future__ import annotations

from placefix.migrate.accelerator.remaining import may_stay
from placefix.migrate.common.spelling import Spelling

# A PyTorch built for CUDA names it as the current accelerator even on a machine with no GPU.
# `is_available()` would start CUDA's driver, perhaps before the program sets CUDA_VISIBLE_DEVICES.
_ACCELERATOR_OR_CPU = """\
def accelerator_or_cpu(index=None):
    if torch.accelerator.device_count() > 0:
        return torch.device(torch.accelerator.current_accelerator().type, index)
    return torch.device("cpu")
"""
_AS_DEVICE = '''\
def as_device(given):
    """A device, from a device, from its number, or from None for the current one."""
    return accelerator_or_cpu(given) if given is None or isinstance(given, int) else given
'''
_PINNED = """\
def pinned(tensor):
    return tensor.pin_memory() if torch.cuda.is_available() else tensor
"""
_ON_THIS_MACHINE = '''\
def on_this_machine(storage, location):
    """For `torch.load`: what was saved on a device that is not here goes to the one that is."""
    saved, here = torch.device(location), accelerator_or_cpu()
    exists = saved.type == here.type and (saved.index or 0) < torch.accelerator.device_count()
    if saved.type != "cpu" and not exists:
        location = str(here)
    return torch.serialization.default_restore_location(storage, location)
'''
_CLOCK_EVENT = '''\
class ClockEvent:
    """In place of a CUDA event: the wall clock, read after waiting for the device."""

    def record(self, stream=None):
        if torch.accelerator.is_available():
            torch.accelerator.synchronize()
        self.seconds = time.perf_counter()

    def elapsed_time(self, end):
        return (end.seconds - self.seconds) * 1000

    def query(self):
        return True

    def synchronize(self):
        pass

    def wait(self, stream=None):
        pass
'''
_ONLY_STREAM = '''\
class OnlyStream:
    """In place of a CUDA stream: with just one, all work is done in order."""

    def synchronize(self):
        if torch.accelerator.is_available():
            torch.accelerator.synchronize()

    def wait_event(self, event):
        pass
'''
_UNKNOWN_PROPERTIES = '''\
class UnknownProperties:
    """In place of what CUDA knows about its device."""

    name, major, minor, multi_processor_count, total_memory = "not CUDA", 0, 0, 1, float("nan")
'''

ACCELERATOR = Spelling(
    title="other accelerators",
    device="accelerator_or_cpu()",
    device_text="accelerator_or_cpu().type",
    indexed_device="accelerator_or_cpu({0})",
    any_device="as_device({0})",
    is_on_device='.device.type != "cpu"',
    autocast="torch.autocast(accelerator_or_cpu().type",
    half=None,
    calls={
        "torch.cuda.current_device": "torch.accelerator.current_device_index",
        "torch.cuda.device_count": "torch.accelerator.device_count",
        "torch.cuda.set_device": "torch.accelerator.set_device_index({0})",
        "torch.cuda.synchronize": "torch.accelerator.synchronize",
    },
    modules={name: name for name in ("contextlib", "functools", "time", "torch")},
    helpers={
        "accelerator_or_cpu": _ACCELERATOR_OR_CPU,
        "as_device": _AS_DEVICE,
        "on_this_machine": _ON_THIS_MACHINE,
        "pinned": _PINNED,
        "ClockEvent": _CLOCK_EVENT,
        "OnlyStream": _ONLY_STREAM,
        "UnknownProperties": _UNKNOWN_PROPERTIES,
    },
    may_stay=may_stay,
)
