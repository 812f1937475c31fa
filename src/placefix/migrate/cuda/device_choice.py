"""Let the script's own device setting choose a GPU where there is one.

```diff
-parser.add_argument("--device", default="cpu")
+parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
```
"""

from __future__ import annotations

from collections.abc import Iterator

from placefix.migrate.common.draft import Draft
from placefix.migrate.common.spelling import Spelling
from placefix.model.consequence import Consequence
from placefix.model.finding import Finding
from placefix.training.device_settings import cpu_settings, late_choices
from placefix.training.imports import after_imports
from placefix.training.program import Program

NAME = "device-choice"
CONSEQUENCE = Consequence.SLOW


def port(program: Program, spelling: Spelling) -> Iterator[Finding]:
    for name in cpu_settings(program):
        draft = Draft(program, spelling, name)
        draft.replace(name, draft.spell(spelling.device_text))
        yield draft.finding("this always chooses the CPU", "choose a GPU where there is one")
    for statement in late_choices(program):
        draft = Draft(program, spelling, statement)
        imports = program.before(after_imports(program, statement))
        draft.insert("after", imports[-1], "")
        draft.insert("after", imports[-1], program.code(statement))
        draft.delete(statement)
        yield draft.finding("the device is needed before it is chosen", "choose it first")
