"""The spellings of torch_xla for a script that runs one replica on each device."""

from __future__ import annotations

from dataclasses import replace

from placefix.migrate.xla.spelling import XLA

# DDP copies the first replica's buffers before each forward pass. Copying them after each one that
# trains gives the same values, and lets one replica evaluate without the others.
_REPLICA = '''\
class Replica(torch.nn.Module):
    """In place of DDP. All replicas start alike, and the XLA step averages their gradients."""

    no_sync = contextlib.nullcontext

    def __init__(self, module, broadcast_buffers=True, **unused_options):
        super().__init__()
        self.module, self.broadcast_buffers = module, broadcast_buffers
        broadcast_from(0, [*module.parameters(), *module.buffers()])
        torch_xla.sync()

    def forward(self, *args, **kwargs):
        result = self.module(*args, **kwargs)
        if self.broadcast_buffers and self.module.training and torch.is_grad_enabled():
            broadcast_from(0, [b.data for b in self.module.buffers() if b.is_floating_point()])
        return result
'''
# The flag has an axis because XLA would compile a lone 0 or 1 into the graph, and the replicas'
# graphs must be the same.
_BROADCAST_FROM = '''\
def broadcast_from(source, tensors):
    """Copy one replica's tensors to all. The broadcast of torch_xla turns infinities into NaN."""
    if tensors and xr.world_size() > 1:
        receives = torch.tensor([xr.global_ordinal() != source]).to(torch_xla.device())[0]
        with torch.no_grad():
            xm.all_reduce(xm.REDUCE_SUM, [tensor.masked_fill_(receives, 0) for tensor in tensors])
'''
_WAIT_FOR_REPLICAS = '''\
def wait_for_replicas():
    """A barrier: the sum is known only once every replica has added to it."""
    torch_xla.sync()  # the graph with the collective must be the same in every replica
    arrived = torch.ones(2).to(torch_xla.device())
    xm.all_reduce(xm.REDUCE_SUM, [arrived])
    torch_xla.sync()
    arrived.cpu()
'''
_ASK_RUNTIME = '''\
def ask_runtime(query):
    """Ask in a child process: one that has used XLA's runtime can no longer launch replicas."""
    with multiprocessing.get_context("fork").Pool(1) as child:
        return child.apply(query)
'''

REPLICAS = replace(
    XLA,
    modules={**XLA.modules, "multiprocessing": "multiprocessing", "os": "os"},
    helpers={
        **XLA.helpers,
        "Replica": _REPLICA,
        "ask_runtime": _ASK_RUNTIME,
        "broadcast_from": _BROADCAST_FROM,
        "wait_for_replicas": _WAIT_FOR_REPLICAS,
    },
)
