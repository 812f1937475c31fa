"""The spellings of torch_xla's SPMD mode."""

from __future__ import annotations

from dataclasses import replace

from placefix.migrate.xla.spelling import XLA

_FIRST_AXIS = '''\
class FirstAxis:
    """Has a loader split tensors of any rank; a ShardingSpec skips all ranks but its own."""

    minibatch = False

    def xla_spec(self, tensor):
        if tensor.dim() == 0:
            return None
        axes = ("data",) + (None,) * (tensor.dim() - 1)
        return xs.ShardingSpec(xs.get_1d_mesh("data"), axes).xla_spec(tensor)
'''
_SHARDED = '''\
def sharded(batch):
    """Split each tensor of a batch along its first axis, across all devices."""
    if isinstance(batch, (list, tuple, dict)):
        for part in batch.values() if isinstance(batch, dict) else batch:
            sharded(part)
    elif torch.is_tensor(batch) and batch.is_xla and batch.dim() > 0:
        axes = ("data",) + (None,) * (batch.dim() - 1)
        xs.mark_sharding(batch, xs.get_1d_mesh("data"), axes)
    return batch
'''

SPMD = replace(
    XLA,
    modules={**XLA.modules, "xs": "torch_xla.distributed.spmd"},
    helpers={**XLA.helpers, "FirstAxis": _FIRST_AXIS, "sharded": _SHARDED},
)
