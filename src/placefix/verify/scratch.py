"""Lays out a version of the project in a mirror, where a run can write what it likes."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from pathlib import Path

from placefix.simulate.scratch import redirect
from placefix.simulate.scratch.mirror import Mirror
from placefix.verify.program import Program, Version

STARTUP = Path(redirect.__file__).with_name("startup")


@dataclass(frozen=True)
class Scratch:
    mirror: Mirror
    folders: dict[str, str]  # the real folders that the run must not touch, and their mirrors
    real_names: dict[str, str]  # what the beginning of a mirrored path stands for

    def path_of(self, real: Path) -> Path:
        return Path(self.mirror.path_of(str(real)))

    def files(self) -> set[tuple[Path, int]]:
        """The project's files that are no links, each by its real path, with its time."""
        return {
            (Path(str(path).removeprefix(self.mirror.root)), path.stat().st_mtime_ns)
            for top in set(self.folders.values())
            for folder, _, names in os.walk(top)
            for path in (Path(folder, name) for name in names)
            if path.suffix != ".pyc" and not path.is_symlink()
        }

    def environment(self) -> dict[str, str]:
        paths = filter(None, (str(STARTUP), os.environ.get("PYTHONPATH")))
        return {
            redirect.VARIABLE: json.dumps({"root": self.mirror.root, "folders": self.folders}),
            "PYTHONPATH": os.pathsep.join(paths),
        }


def lay_out(root: Path, program: Program, version: Version) -> Scratch:
    mirror = Mirror(str(root))
    root.mkdir()
    mirror.link_entries(Path.cwd().anchor, mirror.root)
    folders = {str(folder): mirror.path_of(str(folder)) for folder in program.projects}
    real_names = {mirror.path_of(str(path)): str(name) for path, name in version.known_as.items()}
    real_names[mirror.root] = ""
    if graft := version.graft:
        target = mirror.path_of(str(graft.target))
        mirror.own_parents(target)
        Path(target).unlink()
        Path(target).symlink_to(graft.source)
        folders[str(graft.source)] = target
        real_names = {target + os.sep: f"{graft.source}{os.sep}", **real_names}
    for mirrored in sorted(set(folders.values())):
        mirror.populate(mirrored)
    for path, content in version.files.items():
        mirrored = mirror.path_of(str(path))
        mirror.own_parents(mirrored)
        Path(mirrored).unlink(missing_ok=True)
        if content is not None:
            Path(mirrored).parent.mkdir(parents=True, exist_ok=True)
            Path(mirrored).write_bytes(content)
    innermost_first = dict(sorted(folders.items(), reverse=True))
    return Scratch(mirror, innermost_first, real_names)
