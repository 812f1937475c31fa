"""Which operations depart from CUDA's main rule, and how.

The main rule: all tensors of an operation are on one device, except that a 0-dim host tensor may
be read as a number. Names are those that `__torch_function__` sees. This package cannot import the
records in `torchapi`, so a test holds the two equal.
"""

from __future__ import annotations

from functools import cache

import torch


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# They return no tensor, or one that shares its argument's memory.
UNCHECKED = _names(
    """size dim ndimension numel nelement stride storage_offset element_size data_ptr __len__
    is_contiguous is_floating_point is_complex is_same_size is_set_to result_type item tolist
    __bool__ __int__ __float__ __index__ __hash__ untyped_storage storage detach requires_grad_
    retain_grad _has_compatible_shallow_copy_type _set_grad_enabled __reduce_ex__
    __setstate__ __delete__ broadcast_tensors atleast_1d atleast_2d atleast_3d"""
)

# Other tensors give only a shape, a number, or data that is copied across.
FIRST_DECIDES = _names(
    """copy_ _foreach_copy_ fill_ fill view_as expand_as reshape_as resize_as resize_as_
    new_tensor new_full narrow pad_sequence ctc_loss interpolate pad dropout module_load
    _nested_view_from_jagged adaptive_avg_pool1d adaptive_avg_pool2d
    adaptive_max_pool1d adaptive_max_pool2d select_scatter slice_scatter diagonal_scatter
    as_strided_scatter"""
)

# They compare the devices of all arguments, 0-dim ones too, and so do their in-place forms.
NO_HOST_SCALARS = _names(
    """cat concat concatenate stack hstack vstack dstack column_stack row_stack meshgrid gather
    index_select index_add index_copy index_reduce take put scatter scatter_add scatter_reduce
    masked_select masked_scatter repeat_interleave embedding bucketize searchsorted quantile
    nanquantile equal normal clamp clip clamp_min clamp_max addcdiv complex polar logaddexp
    logaddexp2 gcd lcm nextafter igamma igammac prelu mm bmm mv dot outer matmul addmm addmv addr
    addbmm baddbmm linear cdist grid_sample scaled_dot_product_attention conv1d conv2d conv3d
    conv_transpose1d conv_transpose2d conv_transpose3d nll_loss cross_entropy binary_cross_entropy
    mse_loss smooth_l1_loss huber_loss multi_margin_loss multilabel_margin_loss"""
)

# Only their third tensor may be a host scalar: `masked_fill(mask, value)`, `lerp(end, weight)`.
ONLY_THIRD_HOST_SCALAR = _names("masked_fill lerp addcmul")

# Integer tensors here are the batch sizes of a packed sequence, which live on the host.
RECURRENT = _names("lstm gru rnn_tanh rnn_relu")

# Keywords whose 0-dim tensor is read as a number, from either side.
NUMBER_KEYWORDS = _names("alpha beta value dim k p eps")

# Under autocast they accept operands of different precisions, which they otherwise reject.
AUTOCAST = _names(
    """linear bilinear matmul __matmul__ __rmatmul__ mm bmm mv dot addmm addbmm baddbmm addmv einsum
    tensordot conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d prelu lstm gru
    rnn_tanh rnn_relu lstm_cell gru_cell layer_norm group_norm rms_norm grid_sample cdist mse_loss
    cross_entropy nll_loss scaled_dot_product_attention multi_head_attention_forward"""
)

# They may return their argument, or share memory with an array.
CONVERTERS = _names("tensor as_tensor asarray")

COPIES = _names("clone empty_like full_like ones_like zeros_like")

# What a host tensor is used for that it could not do from the device.
HOST_USES = _names(
    "numpy __array__ pin_memory apply_ map_ tensor_split _pack_padded_sequence share_memory_"
)

# They leave a device tensor what it was, or collate it, so it keeps its origin.
KEEP_ORIGIN = _names("clone contiguous float double half long int bool sort __getitem__ new stack")

_INPLACE_OPERATORS = _names(
    """__iadd__ __isub__ __imul__ __idiv__ __itruediv__ __ifloordiv__ __imod__ __ipow__ __iand__
    __ior__ __ixor__ __ilshift__ __irshift__"""
)


def takes_host_scalar(name: str, position: int) -> bool:
    """Whether the tensor at this position among the tensors may be 0-dim and on the host."""
    name = name.removesuffix("_")
    return position == 2 if name in ONLY_THIRD_HOST_SCALAR else name not in NO_HOST_SCALARS


def writes_first(name: str) -> bool:
    return name in _INPLACE_OPERATORS or (name.endswith("_") and not name.endswith("__"))


@cache
def first_decides(name: str) -> bool:
    """Also true where torch declares one tensor parameter: further tensors are sizes."""
    if name in FIRST_DECIDES:
        return True
    schemas = torch._C._jit_get_schemas_for_operator(f"aten::{name}")
    inputs = ([str(one.type) for one in schema.arguments if not one.is_out] for schema in schemas)
    return bool(schemas) and all(
        "List[Tensor]" not in kinds and sum("Tensor" in kind for kind in kinds) <= 1
        for kinds in inputs
    )
