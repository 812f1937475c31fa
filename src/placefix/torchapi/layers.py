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
# Keywords that, when false, leave such a layer with nothing to learn.
AFFINE_KEYWORDS = names("affine elementwise_affine")

# Losses that keep a tensor which they are given as a buffer.
WEIGHTED_LOSSES = names(
    "CrossEntropyLoss NLLLoss BCELoss BCEWithLogitsLoss MultiLabelSoftMarginLoss"
)
CONTAINERS = names("Sequential ModuleList ModuleDict ParameterList ParameterDict")

# These scatter their inputs themselves, so host inputs are right.
PARALLEL_WRAPPERS = names("DataParallel DistributedDataParallel")

# Methods of a module that return the module.
CHAINING_METHODS = names("train eval float double half bfloat16 requires_grad_ apply share_memory")

_MODEL_ZOOS = (
    "torchvision.models.",
    "torchaudio.models.",
    "monai.networks.nets.",
    "segmentation_models_pytorch.",
)
_MODEL_BUILDERS = frozenset(
    {"timm.create_model", "timm.models.create_model", "torchvision.models.get_model"}
)
_NOT_MODELS = ("Weights", "Tokenizer", "Processor", "Config", "Extractor", "Collator", "Output")


def builds_pretrained_model(name: str) -> bool:
    """Whether a third-party call returns a model that starts on the host."""
    if name in _MODEL_BUILDERS:
        return True
    if any(word in name for word in _NOT_MODELS):
        return False
    parts = name.split(".")
    if parts[0] == "transformers" and len(parts) > 1:
        owner = parts[-2] if parts[-1] in ("from_pretrained", "from_config") else parts[-1]
        is_model = owner.endswith("Model") or "For" in owner
        return is_model and owner[0].isupper() and not owner.startswith(("TF", "Flax"))
    is_helper = parts[-1].startswith(("get_", "list_")) or {"losses", "metrics", "utils"} & {*parts}
    return name.startswith(_MODEL_ZOOS) and not is_helper
