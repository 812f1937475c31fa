"""The cache folder: texts by key, in bounded space. Whatever goes wrong there is only a miss."""

from __future__ import annotations

import gzip
import os
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

from placefix.source.file import digest_of

MOST_BYTES = 50_000_000
MOST_ENTRIES = 500
_SUFFIX = ".placefix-cache"  # no other file in the folder is ever deleted


@dataclass(frozen=True)
class Store:
    folder: Path

    def get(self, key: str) -> str | None:
        name = _name(key)
        with suppress(OSError, EOFError, zlib.error, ValueError):
            # What another user put there could propose any edit.
            if (path := self.folder / name).is_file() and _is_own(path):
                saved_as, _, text = gzip.decompress(path.read_bytes()).decode().partition("\n")
                return text if saved_as == name else None
        return None

    def put(self, key: str, text: str) -> None:
        name = _name(key)
        with suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
            with NamedTemporaryFile(dir=self.folder, suffix=_SUFFIX, delete=False) as draft:
                draft.write(gzip.compress(f"{name}\n{text}".encode(), compresslevel=1))
            Path(draft.name).replace(self.folder / name)
            self._drop_oldest()

    def _drop_oldest(self) -> None:
        entries = {path: path.stat() for path in self.folder.glob(f"*{_SUFFIX}")}
        room = MOST_BYTES
        for count, path in enumerate(sorted(entries, key=lambda one: -entries[one].st_mtime_ns)):
            room -= entries[path].st_size
            if room < 0 or count >= MOST_ENTRIES:
                path.unlink()


def _name(key: str) -> str:
    return digest_of(key.encode(errors="surrogatepass")) + _SUFFIX


def _is_own(path: Path) -> bool:
    return not hasattr(os, "getuid") or path.stat().st_uid == os.getuid()
