"""The calls that make a tensor out of something that has no device."""

from placefix.torchapi.names import names

# All of these accept `device=`. They differ in where the number of dimensions comes from.
SIZED_FACTORIES = names("zeros ones empty rand randn", "torch.")
SIZE_ARGUMENT = {"torch.full": 0, "torch.empty_strided": 0, "torch.randint": -1, "torch.normal": -1}
FIXED_RANK = {
    "torch.scalar_tensor": 0,
    **dict.fromkeys(
        names(
            """arange range linspace logspace randperm hann_window hamming_window bartlett_window
            blackman_window kaiser_window fft.fftfreq fft.rfftfreq""",
            "torch.",
        ),
        1,
    ),
    **dict.fromkeys(
        names(
            "eye tril_indices triu_indices nn.Transformer.generate_square_subsequent_mask", "torch."
        ),
        2,
    ),
}
DATA_FACTORIES = names("tensor as_tensor asarray", "torch.")
FACTORIES = SIZED_FACTORIES | DATA_FACTORIES | SIZE_ARGUMENT.keys() | FIXED_RANK.keys()
# These bypass function modes, so no simulated GPU could check a `device=` on them.
UNCHECKED_FACTORIES = names("range", "torch.")

# These always build on the host, and reject an accelerator as `device=`.
_LEGACY_TYPES = "Float Double Half BFloat16 Long Int Short Char Byte Bool"
LEGACY_CONSTRUCTORS = frozenset(
    {"torch.Tensor", *(f"torch.{kind}Tensor" for kind in _LEGACY_TYPES.split())}
)
DTYPES_OF_LEGACY = {
    f"torch.{kind}Tensor": f"torch.{kind.lower()}"
    for kind in names("Float Double Half Long Int Short Bool")
}
LEGACY_CUDA_CONSTRUCTORS = frozenset(f"torch.cuda.{kind}Tensor" for kind in _LEGACY_TYPES.split())
FROM_HOST_MEMORY = names("from_numpy frombuffer", "torch.")
