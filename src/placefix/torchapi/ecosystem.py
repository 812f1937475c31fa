"""What the libraries around PyTorch do with the tensors that they are given."""

import re

from placefix.torchapi.names import names

# These convert their arguments to numpy arrays, which works only on the host.
HOST_LIBRARIES = names("numpy sklearn scipy matplotlib pylab seaborn skimage")
HOST_METHODS_OF_AXES = names("plot imshow scatter hist bar matshow errorbar fill_between contourf")

# numpy functions that ask a tensor for an attribute or method instead of converting it.
NUMPY_LEAVES_ALONE = names(
    "shape ndim size isscalar iterable squeeze swapaxes random.seed", "numpy."
)
NUMPY_TO_NUMBER = names(
    "mean sum prod max min amax amin std var median argmax argmin sqrt log exp ceil floor", "numpy."
)

NUMPY_TO_ARRAY = names(
    """array asarray ascontiguousarray zeros ones empty full eye identity arange linspace logspace
    stack vstack hstack concatenate cumsum cumprod bincount outer tile repeat frombuffer loadtxt
    linalg.inv linalg.pinv random.permutation""",
    "numpy.",
)

# Tensor in, tensor out on the same device.
KEEPS_DEVICE = ("einops.", "torchvision.ops.", "torchvision.transforms.functional.")

# Objects that turn pictures and arrays into host tensors.
HOST_TRANSFORMS = names("Compose ToTensor PILToTensor")
HOST_DATASETS = ("torchvision.datasets.", "torchaudio.datasets.")

PROGRESS_BARS = re.compile(r"(tqdm|rich\.progress|fastprogress)\b.*\.(tqdm\w*|track|progress_bar)")
ACCELERATOR_NAME = re.compile(r"(cuda|mps|xla|xpu|npu|hpu)(:\d*)?")

# Base classes from other libraries that are modules.
MODULE_BASES = ("LightningModule", "PreTrainedModel", "ModelMixin", "MessagePassing", "Metric")
