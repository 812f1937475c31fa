"""One record for each tensor operation.

A name stands for the function and the method alike, and for the in-place form. It appears once.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from placefix.torchapi.names import names
from placefix.torchapi.operation import (
    DType,
    Method,
    Operation,
    Parameter,
    Placement,
    Rank,
    Returns,
    Storage,
)

NAMESPACES = frozenset(
    {"torch", "torch.nn.functional", "torch.linalg", "torch.fft", "torch.special", "torch.Tensor"}
)

# Keywords whose values are read as Python numbers, wherever they are.
SIZE_KEYWORDS = names(
    "size shape output_size kernel_size stride padding dim dims num_classes alpha beta diagonal"
)

# Attributes that are tensors on their owner's device.
TENSOR_ATTRIBUTES = names("T mT H mH data grad real imag")

_PROPERTIES = TENSOR_ATTRIBUTES | names(
    """device dtype grad_dtype grad_fn indices itemsize layout name names nbytes ndim output_nr
    requires_grad retains_grad shape values volatile"""
)

# Of the methods that show their receiver to be a tensor, those whose first argument can be one too.
TAKE_A_TENSOR = names(
    """type_as new_tensor new view_as expand_as reshape_as unflatten repeat_interleave unique
    masked_scatter masked_fill masked_select add sub mul pow div clamp clamp_min clamp_max clip
    eq ne lt le gt ge max min mm bmm matmul dot"""
)

# As a tensor's methods these take no argument, so `backend.ceil(n)` is another object's.
TAKE_NOTHING = names(
    "abs neg floor ceil sign square sqrt exp log sin cos relu sigmoid tanh detach t inverse"
)

# Tensors are the likeliest to have these, but `backend.softmax(x)` and `operator.matmul(x)` occur.
ALSO_OF_OTHERS = names(
    """contiguous float long dim softmax log_softmax logsumexp amax amin clamp tril triu unbind mm
    bmm matmul"""
)

# The table's vocabulary: each word sets fields of the record, and `|` combines words.
_Fields = dict[str, Any]

LIST: _Fields = {"placement": Placement.LIST, "host_scalars_pass": False}
FIRST: _Fields = {"placement": Placement.FIRST}
EACH: _Fields = {"placement": Placement.EACH}
LIKE: _Fields = {"placement": Placement.LIKE, "detaches": True}
MOVED: _Fields = {"placement": Placement.MOVED, "storage": Storage.MAY_SHARE}
HOST: _Fields = {"placement": Placement.HOST, "storage": Storage.MAY_SHARE}
NO_SCALARS: _Fields = {"host_scalars_pass": False}
NUMBER_OVERLOAD: _Fields = {"has_number_overload": True} | NO_SCALARS
TWO_TENSORS: _Fields = {"tensor_arguments": (0, 1)}
INDEX_THIRD: _Fields = {"tensor_arguments": (0, 2)} | NO_SCALARS
NO_TENSOR_FIRST: _Fields = {"tensor_arguments": ()}

SEVERAL: _Fields = {"returns": Returns.SEVERAL}
ON_REQUEST: _Fields = {"returns": Returns.SEVERAL_ON_REQUEST}
WITH_INDICES: _Fields = {"returns": Returns.VALUES_AND_INDICES, "dtype": DType.SAME}
ALONG_DIM: _Fields = {"returns": Returns.VALUES_AND_INDICES_ALONG_DIM, "dtype": DType.PROMOTED}
NUMBER: _Fields = {"returns": Returns.NUMBER}

SCALAR: _Fields = {"rank": Rank.ZERO}
REDUCED: _Fields = {"rank": Rank.REDUCED}
OF_SIZES: _Fields = {"rank": Rank.OF_SIZES}
OF_SECOND: _Fields = {"rank": Rank.OF_SECOND}
HAS_DIMS: _Fields = {"rank": Rank.AT_LEAST_ONE}
MAY_DROP: _Fields = {"rank": Rank.MAY_DROP}
ANY_RANK: _Fields = {"rank": Rank.UNKNOWN}
DIM_THIRD: _Fields = {"dim_position": 2}

BOOL: _Fields = {"dtype": DType.BOOL}
INTEGER: _Fields = {"dtype": DType.INTEGER}
FLOAT: _Fields = {"dtype": DType.FLOAT}
SAME: _Fields = {"dtype": DType.SAME}
SUMMED: _Fields = {"dtype": DType.SUMMED}
PROMOTED: _Fields = {"dtype": DType.PROMOTED}
GIVEN: _Fields = {"dtype": DType.GIVEN}

VIEW: _Fields = {"storage": Storage.VIEW} | SAME
MAY_SHARE: _Fields = {"storage": Storage.MAY_SHARE}

OWN: _Fields = {"method": Method.TENSOR_ONLY}
OWN_WITH_INTEGERS: _Fields = {"method": Method.TENSOR_ONLY_WITH_INTEGERS}
SHARED: _Fields = {"method": Method.SHARED}

RANDOM: _Fields = {"is_random": True}
DYNAMIC: _Fields = {"has_dynamic_shape": True} | HAS_DIMS
FLOAT32: _Fields = {"is_full_precision": True} | FLOAT

LOSS: _Fields = {"rank": Rank.LOSS} | TWO_TENSORS | FLOAT32
KERNEL: _Fields = NO_SCALARS | TWO_TENSORS  # outside TensorIterator, so every device is compared


def _on_host(position: int, keyword: str) -> _Fields:
    return {"host_arguments": (Parameter(position, keyword),)}


# Unless a row says otherwise, all operands meet, and the result is a new tensor of their rank.
_TABLE: list[tuple[str, _Fields]] = [
    # Moves and casts
    ("to type", MOVED | GIVEN),
    ("type_as", MOVED | GIVEN | OWN),
    ("cuda pin_memory to_empty", MOVED | SAME),
    ("cpu", HOST | SAME),
    ("float", FLOAT32 | MAY_SHARE | OWN),
    ("double", FLOAT32 | MAY_SHARE | SHARED),
    ("half bfloat16", FLOAT | MAY_SHARE | SHARED),
    ("long", INTEGER | MAY_SHARE | OWN),
    ("int byte", INTEGER | MAY_SHARE | SHARED),
    ("short", INTEGER | MAY_SHARE),
    ("bool", BOOL | MAY_SHARE | SHARED),
    # Python values
    ("numpy", HOST | SAME | {"returns": Returns.ARRAY}),
    ("tolist", SAME | {"returns": Returns.LIST}),
    ("item", NUMBER | SAME),
    ("size", INTEGER | OWN_WITH_INTEGERS | {"returns": Returns.SHAPE}),
    ("numel nelement dim ndimension", NUMBER | INTEGER | OWN),
    ("element_size get_device data_ptr storage_offset", NUMBER | INTEGER),
    ("is_floating_point", NUMBER | BOOL | OWN),
    ("is_complex is_contiguous is_pinned is_nonzero", NUMBER | BOOL),
    ("equal", NUMBER | BOOL | KERNEL),
    ("allclose", NUMBER | BOOL | TWO_TENSORS),
    # Creation
    ("zeros_like ones_like empty_like full_like", LIKE | SAME),
    ("rand_like randn_like randint_like", LIKE | SAME | RANDOM),
    ("new_zeros new_ones new_empty new_full new_tensor", LIKE | SAME | ANY_RANK | OWN),
    ("new", LIKE | SAME | ANY_RANK | MAY_SHARE | OWN),
    ("clone", SAME | SHARED),
    ("copy fill", FIRST | SAME),
    ("zero", SAME),
    # Random numbers
    ("bernoulli uniform random poisson exponential", RANDOM | SAME),
    ("normal", RANDOM | FLOAT | NO_TENSOR_FIRST | NUMBER_OVERLOAD),
    ("multinomial", RANDOM | FIRST | INTEGER | HAS_DIMS),
    ("dropout", RANDOM | FIRST | SAME | MAY_SHARE),
    # Shapes
    ("detach", VIEW | OWN | {"detaches": True}),
    ("t movedim", VIEW | OWN),
    ("permute", VIEW | OWN | OF_SIZES),
    ("transpose conj", VIEW | SHARED),
    ("contiguous", SAME | MAY_SHARE | OWN),
    ("view", FIRST | VIEW | OF_SIZES | OWN_WITH_INTEGERS),
    ("expand", FIRST | VIEW | OF_SIZES | SHARED),
    ("reshape", FIRST | SAME | MAY_SHARE | OF_SIZES | SHARED),
    ("view_as expand_as", FIRST | VIEW | OF_SECOND | OWN),
    ("reshape_as", FIRST | SAME | MAY_SHARE | OF_SECOND | OWN),
    ("resize", FIRST | SAME | MAY_SHARE | OF_SIZES),
    ("resize_as", FIRST | SAME | MAY_SHARE | OF_SECOND),
    ("unsqueeze", VIEW | OWN | {"rank": Rank.ONE_MORE}),
    ("squeeze", VIEW | SHARED | {"rank": Rank.SQUEEZED}),
    ("flatten ravel", SAME | MAY_SHARE | HAS_DIMS | SHARED),
    ("unflatten unfold", FIRST | SAME | MAY_SHARE | HAS_DIMS | OWN),
    ("broadcast_to", FIRST | VIEW | HAS_DIMS),
    ("atleast_1d atleast_2d atleast_3d", EACH | VIEW | HAS_DIMS),
    ("broadcast_tensors", EACH | VIEW | SEVERAL),
    ("meshgrid", NO_TENSOR_FIRST | NO_SCALARS | VIEW | SEVERAL | HAS_DIMS),
    ("narrow", FIRST | VIEW | OWN),
    ("select", FIRST | VIEW | MAY_DROP),
    ("diagonal", VIEW | HAS_DIMS | SHARED),
    ("unbind", VIEW | SEVERAL | MAY_DROP | OWN),
    ("chunk", FIRST | VIEW | SEVERAL | OWN),
    ("split split_with_sizes", FIRST | VIEW | SEVERAL),
    ("tensor_split", FIRST | VIEW | SEVERAL | _on_host(1, "tensor_indices_or_sections")),
    ("repeat tile", FIRST | SAME | HAS_DIMS | SHARED),
    ("repeat_interleave", NO_SCALARS | SAME | HAS_DIMS | OWN),
    ("roll", FIRST | SAME | SHARED),
    ("flip", SAME | SHARED),
    ("pad interpolate", FIRST | SAME),
    ("tril triu", FIRST | SAME | OWN),
    ("diag", SAME | HAS_DIMS | SHARED),
    ("diag_embed", SAME | HAS_DIMS),
    ("cat concat concatenate stack", LIST | PROMOTED | HAS_DIMS),
    ("hstack vstack dstack column_stack row_stack", LIST | PROMOTED | HAS_DIMS),
    ("pad_sequence", FIRST | SAME | HAS_DIMS),
    ("pack_padded_sequence", FIRST | SAME | HAS_DIMS | _on_host(1, "lengths")),
    # Indexing
    ("gather", INDEX_THIRD | SAME | SHARED),
    ("index_select", INDEX_THIRD | SAME | OWN),
    ("index_add index_copy index_reduce scatter_reduce", INDEX_THIRD | SAME),
    ("scatter", NUMBER_OVERLOAD | SAME | OWN),
    ("scatter_add masked_scatter", NO_SCALARS | SAME | OWN),
    ("masked_fill", SAME | OWN),
    ("index_fill", SAME),
    ("index_put select_scatter slice_scatter diagonal_scatter", FIRST | SAME),
    ("put", KERNEL | SAME),
    ("take", KERNEL | SAME | OF_SECOND),
    ("embedding", KERNEL | FLOAT | HAS_DIMS),
    ("one_hot", FIRST | INTEGER | HAS_DIMS),
    ("where", PROMOTED | {"returns": Returns.SEVERAL_IF_UNARY}),
    ("masked_select", NO_SCALARS | SAME | DYNAMIC | OWN),
    ("nonzero", INTEGER | DYNAMIC | ON_REQUEST | SHARED),
    ("argwhere", INTEGER | DYNAMIC),
    ("unique", SAME | DYNAMIC | ON_REQUEST | SHARED),
    ("unique_consecutive", SAME | DYNAMIC | ON_REQUEST),
    ("bincount", DYNAMIC),
    # Element by element
    ("add sub mul pow", PROMOTED | NO_TENSOR_FIRST | SHARED),
    ("subtract multiply floor_divide remainder", PROMOTED | NO_TENSOR_FIRST),
    ("bitwise_and bitwise_or bitwise_xor", PROMOTED | NO_TENSOR_FIRST),
    ("bitwise_left_shift bitwise_right_shift", PROMOTED | NO_TENSOR_FIRST),
    ("div", FLOAT | NO_TENSOR_FIRST | SHARED),
    ("divide true_divide float_power xlogy polygamma", FLOAT | NO_TENSOR_FIRST),
    ("maximum minimum", PROMOTED | TWO_TENSORS),
    ("clamp clamp_min clamp_max", NUMBER_OVERLOAD | PROMOTED | OWN),
    ("clip", NUMBER_OVERLOAD | PROMOTED | SHARED),
    ("gcd lcm", KERNEL | PROMOTED),
    ("addcdiv complex polar logaddexp logaddexp2 nextafter igamma igammac prelu", KERNEL | FLOAT),
    ("abs neg round floor ceil sign", SAME | SHARED),
    ("square", SUMMED | SHARED),
    ("relu", SAME | OWN),
    ("sqrt exp log sin cos", FLOAT | SHARED),
    ("log2 log10 log1p rsqrt", FLOAT),
    ("sigmoid tanh log_softmax", FLOAT | OWN),
    ("softmax", FLOAT32 | OWN),
    ("eq ne lt le gt ge", BOOL | SHARED),
    ("isnan isinf isfinite logical_and logical_or logical_not", BOOL),
    ("isin", BOOL | NO_TENSOR_FIRST),
    ("bucketize", NO_SCALARS | INTEGER | NO_TENSOR_FIRST | ANY_RANK),
    ("searchsorted", NO_SCALARS | INTEGER | ANY_RANK),
    # Reductions, scans and sorting
    ("sum prod", REDUCED | SUMMED | SHARED),
    ("nansum", REDUCED | SUMMED),
    ("mean std var", REDUCED | FLOAT | SHARED),
    ("nanmean", REDUCED | FLOAT),
    ("logsumexp", REDUCED | FLOAT | OWN),
    ("var_mean std_mean", REDUCED | FLOAT | SEVERAL),
    ("norm", REDUCED | DIM_THIRD | FLOAT | SHARED),
    ("vector_norm", REDUCED | DIM_THIRD | FLOAT),
    ("max min", REDUCED | ALONG_DIM | SHARED),
    ("median nanmedian", REDUCED | ALONG_DIM),
    ("quantile nanquantile", NO_SCALARS | FLOAT | ANY_RANK),
    ("amax amin", REDUCED | SAME | OWN),
    ("aminmax", REDUCED | SAME | SEVERAL),
    ("argmax argmin", REDUCED | INTEGER | SHARED),
    ("count_nonzero", REDUCED | INTEGER),
    ("any all", REDUCED | BOOL | SHARED),
    ("cumsum cumprod", SUMMED | SHARED),
    ("cummax cummin", WITH_INDICES),
    ("kthvalue mode", WITH_INDICES | MAY_DROP),
    ("sort", FIRST | WITH_INDICES),
    ("topk", FIRST | WITH_INDICES | OWN),
    ("argsort", FIRST | INTEGER | SHARED),
    # Linear algebra and layers
    ("mm bmm", KERNEL | SAME | OWN),
    ("addmm addmv addbmm baddbmm", KERNEL | SAME | HAS_DIMS),
    ("matmul", KERNEL | SAME | MAY_DROP | OWN),
    ("mv", KERNEL | SAME | HAS_DIMS),
    ("outer addr", KERNEL | PROMOTED | HAS_DIMS),
    ("dot", KERNEL | SAME | SCALAR | SHARED),
    ("einsum", NO_TENSOR_FIRST | SAME | MAY_SHARE | MAY_DROP),
    ("multi_dot", NO_TENSOR_FIRST | SAME | MAY_DROP),
    ("tensordot", SAME | MAY_DROP),
    ("trace", SUMMED | SCALAR),
    ("dist", FLOAT | SCALAR),
    ("det", FLOAT | ANY_RANK),
    ("inverse", FLOAT | SHARED),
    ("slogdet", FLOAT | SEVERAL | ANY_RANK),
    ("svd qr eig eigh lstsq", FLOAT | SEVERAL | HAS_DIMS),
    ("svd_lowrank pca_lowrank", RANDOM | FLOAT | SEVERAL | HAS_DIMS),
    ("lu_factor inv_ex solve_ex cholesky_ex", SEVERAL),
    ("linear cdist grid_sample scaled_dot_product_attention", KERNEL | FLOAT | HAS_DIMS),
    ("conv1d conv2d conv3d", KERNEL | SAME),
    ("conv_transpose1d conv_transpose2d conv_transpose3d", KERNEL | SAME),
    # Losses
    ("cross_entropy nll_loss binary_cross_entropy", LOSS | NO_SCALARS),
    ("mse_loss smooth_l1_loss multi_margin_loss multilabel_margin_loss", LOSS | NO_SCALARS),
    ("l1_loss kl_div binary_cross_entropy_with_logits", LOSS),
    ("cosine_embedding_loss margin_ranking_loss triplet_margin_loss", LOSS),
    ("hinge_embedding_loss soft_margin_loss", LOSS),
    ("huber_loss", LOSS | NO_SCALARS | {"is_full_precision": False}),
    ("poisson_nll_loss", LOSS | {"is_full_precision": False}),
    ("ctc_loss", LOSS | FIRST),
    # Functions directly under `torch` that are not tensor operations
    (
        """save load seed manual_seed initial_seed compile device dtype finfo iinfo typename no_grad
        enable_grad inference_mode autocast vmap cond result_type promote_types can_cast
        broadcast_shapes use_deterministic_algorithms from_dlpack""",
        NO_TENSOR_FIRST | {"returns": Returns.OTHER},
    ),
]

OPERATIONS: Mapping[str, Operation] = {
    name: replace(Operation(storage=Storage.NEW), **fields)
    for row, fields in _TABLE
    for name in row.split()
}


@cache
def operation(name: str) -> Operation:
    """The record for a function or method; one that is not listed works element by element."""
    if name in OPERATIONS or not name.endswith("_"):
        return OPERATIONS.get(name, Operation())
    base = OPERATIONS.get(name.removesuffix("_"))
    if base is None or base.returns is not Returns.TENSOR or base.moves:
        return Operation(in_place=True, storage=Storage.VIEW)
    return replace(
        base, in_place=True, dtype=DType.SAME, storage=Storage.VIEW, method=Method.TENSOR_ONLY
    )


def function(name: str) -> Operation:
    """As `operation`, for a name under `NAMESPACES`, where a prefix marks queries and settings."""
    if name.startswith("is_"):
        return Operation(returns=Returns.NUMBER, dtype=DType.BOOL, tensor_arguments=())
    if name.startswith(("get_", "set_", "are_", "_")):
        return Operation(returns=Returns.OTHER, tensor_arguments=())
    return operation(name)


def tensors_lack(attribute: str) -> bool:
    """Whether reading it shows an object to be no tensor, as the `x` of a graph does."""
    is_known = attribute in _PROPERTIES or attribute in OPERATIONS
    return not is_known and not attribute.startswith(("is_", "_"))
