"""The spellings of torch_xla 2.9."""

from __future__ import annotations

from placefix.migrate.common.spelling import Spelling
from placefix.migrate.xla.helpers import HELPERS
from placefix.training.devices import XM
from placefix.training.loops import PL

_DEVICE_MEMORY = """\
def device_memory(figure):
    try:
        return xm.get_memory_info()[figure]
    except RuntimeError:  # not every XLA runtime keeps count
        return 0
"""
_TAKE = '''\
def take(tensor, start, stop, dim=0):
    """Slice by an index tensor: XLA compiles a plain slice again for each new start."""
    index = torch.tensor(range(tensor.size(dim))[start:stop], dtype=torch.long)
    return tensor.index_select(dim, index.to(tensor.device))
'''
_PUT = '''\
def put(tensor, start, stop, value):
    """Write by an index tensor: XLA compiles `tensor[start:stop] = value` for each new start."""
    index = torch.tensor(range(len(tensor))[start:stop], dtype=torch.long)
    tensor[index.to(tensor.device)] = torch.as_tensor(value).to(tensor)
'''
_TO_HOST = '''\
def to_host(*tensors):
    """Copy tensors to the CPU, all in one transfer."""
    return xm._maybe_convert_to_cpu([t.detach() if torch.is_tensor(t) else t for t in tensors])
'''
_PAD_TOKENS = '''\
def pad_tokens(tokens, length, device):
    """The tokens at one length, so that XLA compiles once, and the index of the last real one."""
    padded = tokens.new_zeros(len(tokens), length, *tokens.shape[2:])
    padded[:, : tokens.size(1)] = tokens
    return padded.to(device), torch.tensor([tokens.size(1) - 1]).to(device)
'''
_DRAIN = '''\
def drain(rows):
    """Take all rows out of a list, with one transfer to the CPU for each column of tensors."""
    columns = list(zip(*rows))
    rows.clear()
    for i, column in enumerate(columns):
        if all(torch.is_tensor(t) and t.is_xla for t in column):
            flat = torch.cat([t.flatten() for t in column]).cpu()
            parts = flat.split([t.numel() for t in column])
            columns[i] = [part.view(t.shape) for part, t in zip(parts, column)]
    return zip(*columns)
'''
_TUNING = (
    *("torch.backends.cuda.*", "torch.backends.cuda.matmul.*", "torch.backends.cudnn.*"),
    *(f"torch.backends.cuda.enable_{kind}_sdp" for kind in ("flash", "math", "mem_efficient")),
    *(f"torch.cuda.nvtx.{name}" for name in ("mark", "range_pop", "range_push")),
    *(f"torch.cuda.{name}" for name in ("empty_cache", "init", "ipc_collect", "set_device")),
    "torch.cuda.reset_max_memory_allocated",
    "torch.cuda.reset_peak_memory_stats",
    "torch.cuda.set_per_process_memory_fraction",
    "torch.accelerator.empty_cache",
    "torch.accelerator.set_device_index",
)

XLA = Spelling(
    title="XLA",
    device="torch_xla.device()",
    device_text='"xla"',
    early_device='torch.device("xla")',
    is_on_device=".is_xla",
    autocast='torch.autocast("xla"',
    half="torch.bfloat16",
    backend="torch_xla",
    calls={
        **dict.fromkeys(_TUNING),
        "torch.accelerator.is_available": "True",
        "torch.accelerator.current_accelerator": "torch_xla.device()",
        "torch.accelerator.current_accelerator().type": '"xla"',
        "torch.backends.cuda.sdp_kernel": "contextlib.nullcontext()",
        "torch.backends.cudnn.flags": "contextlib.nullcontext()",
        "torch.cuda.device": "contextlib.nullcontext()",
        "torch.cuda.get_device_properties().name": "xm.xla_device_kind()",
        "torch.cuda.get_device_properties().total_memory": 'device_memory("bytes_limit")',
        "torch.cuda.get_rng_state": "xm.get_rng_state()",
        "torch.cuda.get_rng_state_all": "xm.get_rng_state()",
        "torch.cuda.nvtx.range": "contextlib.nullcontext()",
        "torch.cuda.set_rng_state": "xm.set_rng_state({0})",
        "torch.cuda.set_rng_state_all": "xm.set_rng_state({0})",
        "torch.accelerator.device_index": "contextlib.nullcontext()",
        "torch.accelerator.device_count": "torch_xla.device_count()",
        "torch.accelerator.synchronize": "torch_xla.sync(wait=True)",
        "torch.cuda.is_available": "True",
        "torch.cuda.is_bf16_supported": "True",
        "torch.cuda.current_device": "torch_xla.device()",
        "torch.cuda.device_count": "torch_xla.device_count()",
        "torch.cuda.get_device_name": "xm.xla_device_kind()",
        "torch.cuda.manual_seed": "torch_xla.manual_seed({0})",
        "torch.cuda.manual_seed_all": "torch_xla.manual_seed({0})",
        "torch.cuda.max_memory_allocated": 'device_memory("peak_bytes_used")',
        "torch.cuda.max_memory_reserved": 'device_memory("peak_bytes_used")',
        "torch.cuda.memory_allocated": 'device_memory("bytes_used")',
        "torch.cuda.memory_reserved": 'device_memory("bytes_used")',
        "torch.cuda.synchronize": "torch_xla.sync(wait=True)",
        f"{XM}.get_ordinal": "xr.global_ordinal()",
        f"{XM}.get_local_ordinal": "xr.local_ordinal()",
        f"{XM}.mark_step": "torch_xla.sync()",
        f"{XM}.xla_device": "torch_xla.device()",
        f"{XM}.xrt_world_size": "xr.world_size()",
    },
    modules={
        "contextlib": "contextlib",
        "copy": "copy",
        "functools": "functools",
        "io": "io",
        "pickle": "pickle",
        "pytree": "torch.utils._pytree",
        "threading": "threading",
        "time": "time",
        "timm_utils": "timm.utils",
        "torch": "torch",
        "torch_xla": "torch_xla",
        "pl": PL,
        "xm": XM,
        "xr": "torch_xla.runtime",
        "xla_backends": "torch_xla.backends",
        "xla_checkpoint": "torch_xla.utils.checkpoint",
    },
    helpers={
        **HELPERS,
        "device_memory": _DEVICE_MEMORY,
        "drain": _DRAIN,
        "pad_tokens": _PAD_TOKENS,
        "put": _PUT,
        "take": _TAKE,
        "to_host": _TO_HOST,
    },
)
