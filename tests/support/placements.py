"""Each sample call with one tensor on the host: what happens, and what its record expects."""

import warnings

import torch
from torch.utils._pytree import tree_leaves

from placefix.simulate.install import install
from placefix.torchapi.operation import Placement, Returns
from support.conformance import DEVICE_ERROR
from support.samples import SAMPLED, samples

VERDICTS = ("cuda", "cpu", "no tensor", "error")
DEVICES = {"d": "cuda", "h": "cpu"}


def trials():
    """A sample, its tensors, and their sides, as in "dh" for the device and the host."""
    for sample in (one for name in SAMPLED for one in samples(name)):
        tensors = sample.tensors()
        if sample.record.placement is not Placement.ALL:
            yield sample, tensors, "d" * len(tensors)
        for position, tensor in enumerate(tensors if len(tensors) > 1 else ()):
            sides = "d" * position + "h" + "d" * (len(tensors) - position - 1)
            yield sample, tensors, sides
            one_scalar = [*tensors[:position], tensor.flatten()[0], *tensors[position + 1 :]]
            all_scalars = [one.flatten()[0] for one in tensors]
            if tensor.dim() and (valid := list(filter(sample.accepts, (one_scalar, all_scalars)))):
                yield sample, valid[0], sides


def label(sample, tensors, sides):
    marks = (side + "0" * (not one.dim()) for one, side in zip(tensors, sides, strict=True))
    return f"{sample} {' '.join(marks)}"


def verdict(sample, tensors, sides):
    placed = [one.to(DEVICES[side], copy=True) for one, side in zip(tensors, sides, strict=True)]
    try:
        results = tree_leaves(sample.call(placed))
    except (RuntimeError, TypeError) as error:
        return "error" if DEVICE_ERROR.search(str(error)) else repr(error)
    return results[0].device.type if torch.is_tensor(results[0]) else "no tensor"


def expected(sample, tensors, sides):
    record, arguments = sample.record, sample.arguments(tensors)
    if record.returns is Returns.ARRAY:
        return "error"
    if any(sides[position] == "d" for position, _ in record.host_arguments):
        return "error"
    result = DEVICES[sides[0]]
    match record.placement:
        case Placement.ALL | Placement.LIST:
            has_number = record.has_number_overload and not all(map(torch.is_tensor, arguments))
            if "h" in sides:
                position = sides.index("h")
                is_written = record.in_place and position == 0
                passes = (record.host_scalars_pass or has_number) and not is_written
                if tensors[position].dim() or not passes:
                    return "error"
            result = "cuda"
        case Placement.MOVED:
            result = DEVICES[sides[-1]]
        case Placement.HOST:
            result = "cpu"
    return "no tensor" if record.returns in (Returns.NUMBER, Returns.LIST) else result


def verdicts(simulated):
    warnings.simplefilter("ignore")
    if simulated:
        install()
    return {label(*trial): verdict(*trial) for trial in trials()}


def by_record():
    with warnings.catch_warnings(action="ignore"):
        return {label(*trial): expected(*trial) for trial in trials()}
