"""Port programs, and run them on the real torch_xla."""

from placefix.engine import run
from placefix.migrate.targets import all_targets
from placefix.source.discover import discover
from support import forked
from support.fixtures import on_disk
from support.interpreters import with_torch_xla


def migrate(program, target="xla", multi_device=False):
    """The ported program, and the engine's outcome."""
    chosen = all_targets()[target]
    with on_disk(program) as folder:
        found = discover([folder])
        outcome = run.migrate(found.files, chosen.multi_device if multi_device else chosen)
    assert [*found.problems, *outcome.problems] == []
    changed = {c.after.path.relative_to(folder).as_posix(): c.after.text for c in outcome.changes}
    return {**program, **changed}, outcome


def run_on_xla(program, *arguments, **environment):
    with on_disk(program) as folder:
        return with_torch_xla(forked.run_on_xla, folder, arguments, environment)
