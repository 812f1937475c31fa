"""A compact way to write the tables."""


def names(text: str, prefix: str = "") -> frozenset[str]:
    return frozenset(prefix + name for name in text.split())
