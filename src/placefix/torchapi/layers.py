"""Which modules hold tensors that `.to()` has to move."""

from placefix.torchapi.names import names

RECURRENT = names("RNN LSTM GRU")
RETURNS_A_PAIR = RECURRENT | names("LSTMCell MultiheadAttention")

WITH_WEIGHTS = RETURNS_A_PAIR | names(
    """Linear Bilinear Conv1d Conv2d Conv3d ConvTranspose1d ConvTranspose2d ConvTranspose3d
    Embedding EmbeddingBag BatchNorm1d BatchNorm2d BatchNorm3d SyncBatchNorm LayerNorm GroupNorm
    RMSNorm PReLU RNNCell GRUCell Transformer TransformerEncoder TransformerDecoder
    TransformerEncoderLayer TransformerDecoderLayer LazyLinear LazyConv1d LazyConv2d LazyConv3d"""
)
# Layers and functions that come as 1d, 2d and 3d, and treat devices alike in all three.
BY_DIMENSION = names(
    """Conv ConvTranspose BatchNorm InstanceNorm MaxPool AvgPool AdaptiveMaxPool AdaptiveAvgPool
    Dropout conv conv_transpose max_pool avg_pool adaptive_max_pool adaptive_avg_pool"""
)
# Keywords that, when false, leave such a layer with nothing to learn.
AFFINE_KEYWORDS = names("affine elementwise_affine")

# Losses that keep a tensor which they are given as a buffer.
WEIGHTED_LOSSES = names(
    "CrossEntropyLoss NLLLoss NLLLoss2d BCELoss BCEWithLogitsLoss MultiLabelSoftMarginLoss"
)
# Losses that refuse even a 0-dimensional host tensor.
STRICT_LOSSES = WEIGHTED_LOSSES | names("MSELoss SmoothL1Loss HuberLoss")
CONTAINERS = names("Sequential ModuleList ModuleDict ParameterList ParameterDict")

# These scatter their inputs themselves, so host inputs are right.
PARALLEL_WRAPPERS = names("DataParallel DistributedDataParallel")

OTHER_PRECISIONS = names("half bfloat16 double")

LIST_LAYERS = names("children modules named_children named_modules")
LIST_TENSORS = names("parameters buffers named_parameters named_buffers")
REBUILD_BUFFERS = OTHER_PRECISIONS | names("float type to_empty")

# The buffers that a layer registers, and so its subclasses have.
BUFFERS = {
    **dict.fromkeys(WEIGHTED_LOSSES, names("weight")),
    "BCEWithLogitsLoss": names("weight pos_weight"),
    **dict.fromkeys(names("1d 2d 3d", "BatchNorm"), names("running_mean running_var")),
}
# What every module has, and so no buffer can be called.
MODULE_MEMBERS = (
    REBUILD_BUFFERS
    | LIST_LAYERS
    | LIST_TENSORS
    | names("apply compile cpu cuda eval forward ipu mtia to train training xpu")
)

# Methods of a module that return the module.
CHAINING_METHODS = names("train eval float double half bfloat16 requires_grad_ apply share_memory")
