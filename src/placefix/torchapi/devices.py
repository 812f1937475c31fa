"""The strings that name devices."""

import re
from functools import lru_cache

from placefix.torchapi.names import names

ACCELERATORS = names("cuda mps xla xpu npu hpu")
GPU_QUERY = "torch.cuda.is_available"
DEVICE_WORDS = ACCELERATORS | names("cpu gpu")  # what an option that chooses one is compared with

_NAME = re.compile(rf"({'|'.join(ACCELERATORS)})(:(\d*|%[dis]|{{[\w:!]*}}))?")


@lru_cache(maxsize=4096)  # it is asked of every string in a program
def backend_named(text: str) -> str | None:
    """`"cuda"`, for `"cuda"`, `"cuda:1"` and the template `"cuda:{}"`."""
    return found[1] if (found := _NAME.fullmatch(text)) else None
