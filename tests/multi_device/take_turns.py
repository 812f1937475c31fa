"""Imported first by a launched program, so that its collectives work on XLA's CPU runtime.

The replicas are threads there, and meet in a collective only if they run the same compiled
program. They get the same one if they compile in turn. A replica must not wait for its device
during its turn, because the device may be waiting for the other replica.
"""

import functools
import threading

import torch_xla

_turn, _end_step = threading.Lock(), torch_xla._XLAC._xla_step_marker


def _end_step_in_turn(device, devices, wait=False, reset_scope=True):
    with _turn:
        _end_step(device, devices, wait=False, reset_scope=reset_scope)
    # With nothing left to run, this only waits for the step above.
    _end_step(device, devices, wait=True, reset_scope=False)


torch_xla._XLAC._xla_step_marker = _end_step_in_turn
torch_xla.launch = functools.partial(torch_xla.launch, start_method="fork")  # spares an import
