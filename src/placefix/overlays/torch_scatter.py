"""torch_scatter and torch_sparse, whose functions need all their tensors on one device."""

from placefix.interpreter.operations.tensors import need_one_device
from placefix.interpreter.overlay import Overlay
from placefix.torchapi.names import names

_SCATTERS = names("scatter scatter_add scatter_sum scatter_mean scatter_softmax", "torch_scatter.")

OVERLAY = Overlay(dict.fromkeys((*_SCATTERS, "torch_sparse.spmm"), need_one_device))
