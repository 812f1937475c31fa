"""Imported first by a launched program, so that its collectives work on XLA's CPU runtime.

The replicas are threads there, and meet in a collective only if they run the same compiled
program. They get the same one if they compile in turn.
"""

import threading

import torch_xla
import torch_xla.core.xla_model as xm

_turn, _end_step = threading.Lock(), torch_xla._XLAC._xla_step_marker


def _end_step_in_turn(device, *arguments, **options):
    xm.wait_device_ops(xm.xla_real_devices([device]))
    with _turn:
        _end_step(device, *arguments, **options)


torch_xla._XLAC._xla_step_marker = _end_step_in_turn
