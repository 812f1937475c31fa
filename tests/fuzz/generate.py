"""Random programs from the productions in `grammar/`.

    == use value x      starts the nonterminal `use`, which has two parameters
    -- 3                starts one of its alternatives, here with weight 3
    <show $value>       expands a nonterminal; arguments hold no spaces
    $value              is a parameter, or else a name that is new in each expansion
    ^^                  ends definitions, which move to the top of the program
    ## ...              is a remark

A program gets one thing wrong at most, so that a repair which leaves it failing is half a repair.
"""

import random
import re
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

IMPORTS = {
    "argparse": "import argparse",
    "copy": "import copy",
    "dataclasses": "import dataclasses",
    "io": "import io",
    "pickle": "import pickle",
    "np": "import numpy as np",
    "torch": "import torch",
    "nn": "import torch.nn as nn",
    "F": "import torch.nn.functional as F",
    "rnn": "from torch.nn.utils import rnn",
    "data": "from torch.utils import data",
}
HOLE = re.compile(r"<([a-z_]+)((?: [^ <>]+)*)>")
VARIABLE = re.compile(r"\$([A-Za-z]\w*)")


@dataclass(frozen=True)
class Nonterminal:
    parameters: list[str]
    templates: list[str]
    weights: list[int]


@cache
def grammar():
    paths = sorted(Path(__file__).with_name("grammar").glob("*.txt"))
    text = re.sub(r"(?m)^(##.*)?\n", "", "".join(path.read_text("utf-8") for path in paths))
    nonterminals = {}
    for section in re.split(r"(?m)^== ", text)[1:]:
        heading, *parts = re.split(r"(?m)^-- ?(\d*)\n", section)
        name, *parameters = heading.split()
        weights = [int(weight or 1) for weight in parts[::2]]
        nonterminals[name] = Nonterminal(parameters, list(map(str.rstrip, parts[1::2])), weights)
    return nonterminals


def generate(seed):
    writer = _Writer(random.Random(seed))
    script = writer.expand("program", [])
    code = "\n\n".join([*writer.definitions, script])
    imports = [line for name, line in IMPORTS.items() if re.search(rf"(?<![\w.]){name}\.", code)]
    return "\n".join([*imports, "", code, ""])


class _Writer:
    def __init__(self, chance):
        self.chance, self.definitions, self.uses = chance, [], Counter()

    def expand(self, name, arguments):
        nonterminal = grammar()[name]
        [template] = self.chance.choices(nonterminal.templates, nonterminal.weights)
        values = dict(zip(nonterminal.parameters, arguments, strict=True))
        for variable in VARIABLE.findall(template):
            if variable not in values:
                values[variable] = self._new_name(variable)
        text = VARIABLE.sub(lambda match: values[match[1]], template)
        definitions, _, code = text.rpartition("^^")
        if definitions:
            self.definitions.append(self._fill(definitions))
        return self._fill(code)

    def _new_name(self, stem):
        self.uses[stem] += 1
        return stem if self.uses[stem] == 1 else f"{stem}{self.uses[stem]}"

    def _fill(self, text):
        lines = []
        for line in text.splitlines():
            indent = line.removesuffix(line.lstrip())
            filled = HOLE.sub(lambda hole: self.expand(hole[1], hole[2].split()), line.lstrip())
            lines += [indent + part for part in filled.splitlines()]
        return "\n".join(lines)
