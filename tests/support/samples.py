"""A call of each operation that has a record, in each of its spellings.

In the arguments, `x` is a 3x3 matrix, `v` a vector and `s` a 0-dim tensor; `i` and `j` are a vector
and a matrix of indices, `m` is a mask, and `x3` to `x5` have that many dimensions. Each mention
makes a tensor of its own. An operation that is not listed takes `x`.
"""

import re
from dataclasses import dataclass
from functools import cache
from pkgutil import resolve_name

import torch

from placefix.torchapi.operation import Rank, Returns
from placefix.torchapi.operations import NAMESPACES, OPERATIONS, operation

TABLE = """
x, x | type_as equal allclose copy view_as expand_as reshape_as resize_as broadcast_tensors
x, x | add sub mul pow subtract multiply floor_divide remainder div divide true_divide float_power
x, x | xlogy clamp clamp_min clamp_max clip eq ne lt le gt ge logical_and logical_or isin normal
x, x | complex polar logaddexp logaddexp2 nextafter igamma igammac smooth_l1_loss
x, x | mm matmul tensordot dist lstsq linear cdist max min solve_ex maximum minimum
x, x | mse_loss l1_loss kl_div binary_cross_entropy_with_logits huber_loss
x, x | binary_cross_entropy poisson_nll_loss hinge_embedding_loss soft_margin_loss
j, j | bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift gcd lcm
x, x, x | scaled_dot_product_attention margin_ranking_loss triplet_margin_loss addmm addcdiv
x, x3, x3 | addbmm baddbmm
v, x, v | addmv
x, v, v | addr
x, x, v | cosine_embedding_loss
v, v | outer dot meshgrid
x, v | mv bucketize prelu quantile nanquantile diagonal_scatter
v, x | searchsorted
x, v, 0, 0 | select_scatter
x, x | slice_scatter
x, j | multilabel_margin_loss
x, i, v | put
x, 0, i, s | index_fill
x, 0, i, x, 'prod' | index_reduce
x, 0, j, x, 'sum' | scatter_reduce
x, i | take multi_margin_loss cross_entropy nll_loss embedding
i, x | embedding
x, m | masked_select
x, s | fill
x, m, s | masked_fill
x, m, x | masked_scatter where
m, x, x | where
x, 0, j | gather
x, 0, i | index_select
x, 0, i, x | index_add index_copy
x, 0, j, x | scatter scatter_add
x, (i,), x | index_put
x, i, 0 | repeat_interleave
x, i | tensor_split
x, i + 1, False, False | pack_padded_sequence
[x, x] | cat concat concatenate stack hstack vstack dstack column_stack row_stack pad_sequence
[x, x] | multi_dot
"ij,jk", x, x | einsum
x3, x3 | bmm conv1d conv_transpose1d
x4, x4 | conv2d conv_transpose2d
x5, x5 | conv3d conv_transpose3d
x4, x4[..., :2] | grid_sample
x3, j[:, :1] + 1, i * 0 + 3, i * 0 + 1 | ctc_loss
x, torch.float64 | to type
x, 1 | full_like randint_like multinomial unsqueeze chunk split roll topk kthvalue cummax cummin
x, 1 | softmax log_softmax logsumexp cumsum cumprod
1, x | polygamma
x, 0, 1 | movedim transpose select
x, 0, 0, 1 | narrow
x, 0, 1, 1 | unfold
x, 0, (1, 3) | unflatten
x, (1, 0) | permute
x, (0,) | flip
x, (1, 1) | pad
x, [1, 2] | split_with_sizes
x, (2,), 1 | new_full
x, (2, 2) | new_zeros new_ones new_empty new_tensor new repeat tile
x, (1, 3, 3) | view expand reshape resize broadcast_to
x, 0.5, True | dropout
x3, 2 | interpolate
i, 3 | one_hot
i | bincount
s | item is_nonzero
"""
TENSOR = re.compile(r'(?<![\w",])(x[345]?|[vsijm])(?![\w"])')
# The first two belong to a module, and the others need a GPU.
UNSAMPLED = {"to_empty", "cuda", "pin_memory"}
SPACES = sorted({*NAMESPACES, "torch.nn.utils.rnn"})


def tensor(letter):
    if letter in "ijm":
        indices = torch.arange(3) if letter == "i" else torch.eye(3, dtype=torch.long)
        return indices.bool() if letter == "m" else indices
    matrix = torch.eye(3) / 2 + 0.25  # has an inverse, and holds probabilities
    if letter in "vs":
        return (matrix[0] if letter == "v" else matrix[0, 0]).clone()
    return matrix.expand([3] * int(letter[1:] or 2)).clone()


@dataclass(frozen=True)
class Sample:
    function: str  # as in `torch.Tensor.add_`
    text: str

    def __str__(self):
        return f"{self.function}({self.text})"

    @property
    def name(self):
        return self.function.rpartition(".")[2]

    @property
    def record(self):
        return operation(self.name)

    def tensors(self):
        return list(map(tensor, TENSOR.findall(self.text)))

    def arguments(self, tensors):
        code = TENSOR.sub("next(tensors)", self.text)
        return eval(f"[{code}]", {"torch": torch, "tensors": iter(tensors)})

    def call(self, tensors):
        return resolve_name(self.function)(*self.arguments(tensors))

    def accepts(self, tensors):
        try:
            return self.call([one.clone() for one in tensors]) is not NotImplemented
        except (RuntimeError, TypeError, ValueError, IndexError, AssertionError, AttributeError):
            return False


@cache
def samples(name):
    """Every spelling of the operation that accepts one of its rows of the table."""
    rows = [line.split(" | ") for line in TABLE.strip().splitlines()]
    texts = [text for text, names in rows if name in names.split()] or ["x"]
    found = [
        Sample(f"{space}.{form}", text)
        for space in SPACES
        for form in (name, f"{name}_")
        for text in texts
        if callable(getattr(resolve_name(space), form, None))
    ]
    return [sample for sample in found if sample.accepts(sample.tensors())]


SAMPLED = sorted(
    name
    for name, record in OPERATIONS.items()
    if record.returns is not Returns.OTHER and name not in UNSAMPLED
)


def halved_by_autocast():
    """The losses and casts that XLA's autocast leaves in bfloat16, given operands in bfloat16."""

    def is_halved(sample):
        tensors = [one.bfloat16() if one.is_floating_point() else one for one in sample.tensors()]
        with torch.autocast("xla", torch.bfloat16):
            return sample.call([one.to("xla") for one in tensors]).dtype is torch.bfloat16

    records = ((name, operation(name)) for name in SAMPLED)
    names = [name for name, one in records if one.is_full_precision or one.rank is Rank.LOSS]
    return [name for name in names if any(map(is_halved, samples(name)))]
