"""What a program calls its modules and variables changes nothing about its port."""

import re

import pytest
from support.fixtures import cases
from support.xla import migrate

from placefix.migrate.targets import all_targets

PORTS = [
    *(pytest.param(case, "accelerator", id=str(case)) for case in cases("accelerator/port/*")),
    *(pytest.param(case, "xla", id=str(case)) for case in cases("multi_device/*/*")),
]


def with_torch_as_pt(text):
    text = re.sub(r"(?<![\w.\"'`])(?<!import )(?<!from )torch\b", "pt", text)
    return re.sub(r"(?m)^import torch$", "import torch as pt", text)


def ported_text(*lines, target="accelerator"):
    return migrate({"main.py": "\n".join(["import torch", *lines, ""])}, target)[0]["main.py"]


@pytest.mark.parametrize(("case", "target"), PORTS)
def test_torch_under_another_name_is_ported_alike(case, target):
    program = {name: with_torch_as_pt(text) for name, text in case.program.items()}
    ported, _ = migrate(program, target, multi_device=target == "xla")
    for name, text in case.expected.items():
        assert re.sub(r"\bpt\b(?!\")", "torch", ported[name].replace(" as pt", "")) == text


def test_a_local_variable_that_hides_the_module_is_not_taken_for_it():
    text = "import torch as pt\n\ndef place(pt):\n    with pt.cuda().lock:\n        wait()\n"
    text += "from torch.cuda import synchronize as wait\n"
    ported = migrate({"main.py": text}, "accelerator")[0]["main.py"]
    assert "            torch.accelerator.synchronize()" in ported


@pytest.mark.parametrize("name", ["device", "where"])
def test_a_string_is_a_device_if_it_is_used_as_one(name):
    head = f"def prepare(model, {name}):", f"    if {name} == 'cuda':", "        model.half()"
    assert f"{name} == 'cuda'" in ported_text(*head)
    assert "!= 'cpu'" in ported_text(*head, f"    return model.to({name})")


def test_steps_of_one_target_do_not_share_a_name():
    for target in (*all_targets().values(), all_targets()["xla"].multi_device):
        stages = (*target.opening, *target.closing, *target.stages, target.reports)
        rules = [rule for stage in stages for rule in stage]
        assert len({rule.manual for rule in rules}) == len(target.rules)
