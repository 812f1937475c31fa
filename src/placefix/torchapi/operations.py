"""What tensor operations do with devices and dimensions.

A name stands for the function and the method alike, and for the in-place form.
"""

from placefix.torchapi.names import names

NAMESPACES = frozenset(
    {"torch", "torch.nn.functional", "torch.linalg", "torch.fft", "torch.special", "torch.Tensor"}
)

# Functions directly under `torch` that are not tensor operations.
NOT_OPERATIONS = names(
    """save load seed manual_seed initial_seed compile device dtype finfo iinfo typename no_grad
    enable_grad inference_mode autocast vmap cond result_type promote_types can_cast
    broadcast_shapes use_deterministic_algorithms from_dlpack"""
)

# Methods that may give their receiver another device.
MOVES = names("to cuda cpu type type_as pin_memory to_empty")

# The result is a Python value.
TO_NUMBER = names(
    """item numel nelement dim ndimension element_size get_device data_ptr is_floating_point
    is_complex is_contiguous is_pinned is_nonzero storage_offset"""
)
COMPARES_TO_BOOL = names("equal allclose")

# Only the first operand's device counts: the others give a shape, or data to copy.
FIRST_DECIDES = names(
    """copy view view_as expand expand_as reshape reshape_as resize resize_as repeat narrow select
    split split_with_sizes tensor_split chunk topk roll pad one_hot unfold fill set interpolate
    ctc_loss index_put tile broadcast_to unflatten dropout sort argsort multinomial"""
)

# Keywords whose values are read as Python numbers, wherever they are.
SIZE_KEYWORDS = names("size shape output_size kernel_size stride padding dim dims num_classes")

# As a function, these accept a Python number where the others need a tensor.
TAKES_A_NUMBER_FIRST = names(
    """add sub subtract mul multiply div divide true_divide floor_divide remainder pow float_power
    xlogy bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift bucketize isin
    normal polygamma"""
)

# These draw from the random stream of their operand's device.
RANDOM = names("multinomial bernoulli normal uniform random poisson exponential")

# A 0-dimensional host tensor passes as a scalar, except in these.
NO_HOST_SCALARS = names(
    """cat concat concatenate stack hstack vstack dstack gather index_select embedding matmul mm
    bmm mv dot outer linear conv1d conv2d conv3d conv_transpose1d conv_transpose2d
    conv_transpose3d grid_sample cross_entropy nll_loss cdist scaled_dot_product_attention"""
)

# The result is a tuple of tensors.
SEVERAL_RESULTS = names(
    """sort topk chunk split split_with_sizes tensor_split unbind meshgrid broadcast_tensors svd
    qr eig eigh slogdet lstsq kthvalue mode cummax cummin var_mean std_mean aminmax lu_factor
    inv_ex solve_ex cholesky_ex"""
)
SEVERAL_RESULTS_ALONG_A_DIMENSION = names("max min median nanmedian")

# With no `dim`, the result has no dimensions.
REDUCTIONS = names(
    """sum nansum mean nanmean prod max min amax amin argmax argmin median nanmedian std var norm
    vector_norm any all count_nonzero logsumexp trace det dist dot"""
)
LOSSES = names(
    """cross_entropy nll_loss mse_loss l1_loss smooth_l1_loss huber_loss kl_div ctc_loss
    binary_cross_entropy binary_cross_entropy_with_logits cosine_embedding_loss poisson_nll_loss
    margin_ranking_loss triplet_margin_loss hinge_embedding_loss soft_margin_loss"""
)

# The result has at least one dimension, whatever the operand has.
ADDS_DIMENSIONS = names(
    """unsqueeze view reshape expand repeat tile flatten ravel cat concat concatenate stack hstack
    vstack dstack outer diag diag_embed one_hot nonzero repeat_interleave broadcast_to unflatten
    atleast_1d atleast_2d masked_select unique multinomial bincount expand_as view_as reshape_as"""
)
MAY_DROP_DIMENSIONS = names("squeeze select einsum matmul tensordot take")

# No gradient flows into the result.
CUTS_GRAPH = names(
    """detach argmax argmin argsort long int bool byte short eq ne lt le gt ge any all nonzero
    multinomial isnan isinf isfinite count_nonzero"""
)

# Methods that numpy arrays, pandas objects and Python's own types lack, so that a value which
# is asked for one is a tensor.
TENSOR_ONLY_METHODS = names(
    """unsqueeze unsqueeze_ permute contiguous detach dim ndimension numel nelement long
    expand_as view_as reshape_as type_as masked_fill masked_fill_ masked_scatter masked_select
    index_select scatter_ scatter_add scatter_add_ softmax log_softmax sigmoid tanh relu clamp
    clamp_ clamp_min clamp_max repeat_interleave unbind chunk narrow unfold unflatten topk matmul
    mm bmm t tril triu new_zeros new_ones new_empty new_full new_tensor fill_ zero_ add_ mul_
    sub_ div_ copy_ is_floating_point amax amin logsumexp movedim size view new"""
)
# Methods that keep the device of a tensor, but that other objects have too.
SHARED_METHODS = names(
    """reshape transpose flatten squeeze ravel sum mean max min argmax argmin argsort std var prod
    cumsum cumprod any all round clip abs pow sqrt exp log add sub mul div eq ne lt le gt ge
    repeat nonzero clone float double half bfloat16 int bool byte expand gather norm flip roll
    neg square sin cos floor ceil sign diag inverse unique tile diagonal conj dot"""
)
TENSOR_ATTRIBUTES = names("T mT H mH data grad real imag")
