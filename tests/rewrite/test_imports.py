import pytest
from support.rewriting import Snippet

from placefix.model.changes import AddDefinition, AddImport, Append, RemoveImport
from placefix.rewrite.piece import Refusal

XM = "import torch_xla.core.xla_model as xm\n"
CLASS = 'class On:\n    """Moves.\n\n    Really."""\n\n    size = 1\n'


def use(s):
    return Append(s.file, s.expr("use"), "")


@pytest.mark.parametrize(
    "expected",
    [
        "import torch\nimport torch.nn as nn\n+import torchvision\nfrom torch import F\nuse\n",
        "import numpy\n+from torch import nn\n\nimport mine\nuse\n",
        "import os\nos.environ['A'] = '1'\nimport torch  # last\n+use\n",
        "import numpy\n+\n\ndef f():\n    use\n",
        "import numpy\n+use\nimport torch\n",
        "import numpy\n+if TYPE_CHECKING:\n    " + XM + "use\n",
    ],
)
def test_an_import_is_sorted_in(expected):
    s = Snippet(expected.replace("+", ""))
    change = AddImport(s.file, "torch_xla.core.xla_model", alias="xm")
    assert s.after(change, use(s)) == expected.replace("+", XM)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("# licence\nuse\n", "# licence\nimport torch\n\nuse\n"),
        ('"""Doc."""\n\nuse\n', '"""Doc."""\n\nimport torch\n\nuse\n'),
        (
            "from __future__ import annotations\n\ndef f(): use\n",
            "from __future__ import annotations\n\nimport torch\n\n\ndef f(): use\n",
        ),
    ],
)
def test_the_first_import(before, after):
    s = Snippet(before)
    assert s.after(AddImport(s.file, "torch"), use(s)) == after


def test_several_imports_come_sorted_and_once():
    s = Snippet("import sys\n\nimport torch\n")
    modules = ["torch_xla.runtime", "os", "torch_xla", "torch_xla", "torch"]
    assert s.after(*(AddImport(s.file, module) for module in modules)) == (
        "import os\nimport sys\n\nimport torch\nimport torch_xla\nimport torch_xla.runtime\n"
    )


@pytest.mark.parametrize(
    "code",
    [
        "from torch import nn\n",
        "import torch.nn as nn\n",
        "try:\n    from torch import nn\nexcept ImportError:\n    nn = None\n",
    ],
)
def test_an_import_that_is_there_is_not_added(code):
    s = Snippet(code)
    assert s.after(AddImport(s.file, "torch", "nn")) == code


@pytest.mark.parametrize("code", ["import lightning as pl\nuse", "pl = use", "def f(pl): use"])
def test_an_import_takes_no_name_that_is_in_use(code):
    s = Snippet(code)
    with pytest.raises(Refusal, match="`pl`"):
        s.after(AddImport(s.file, "torch_xla.distributed.parallel_loader", alias="pl"), use(s))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("from typing import Any, Union\n", "from typing import Any, Optional, Union\n"),
        ("from typing import (\n  Any,\n)\n", "from typing import (\n  Any,\n  Optional,\n)\n"),
    ],
)
def test_a_name_joins_and_leaves_an_existing_import(before, after):
    s = Snippet(before)
    assert s.after(AddImport(s.file, "typing", "Optional")) == after
    s = Snippet(after)
    assert s.after(RemoveImport(s.file, s.stmt("from…"), s.find("Optional"))) == before


def test_an_import_goes_with_its_last_name():
    s = Snippet("import a\nfrom b import c, d as e\nuse\n")
    statement = s.stmt("from…")
    changes = [RemoveImport(s.file, statement, alias) for alias in statement.names]
    assert s.after(*changes) == "import a\nuse\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("import torch\nuse\n", f"import torch\n{XM}\n\n{CLASS}\n\nuse\n"),
        (
            "import torch\n\nN = 1\n\n\n# about f\n@d\ndef f(): use\n",
            f"import torch\n{XM}\nN = 1\n\n\n{CLASS}\n\n# about f\n@d\ndef f(): use\n",
        ),
    ],
)
def test_a_definition_follows_the_imports_once(before, after):
    for text in (before, after):
        s = Snippet(text)
        definition = AddDefinition(s.file, CLASS, s.expr("use"))
        xm = AddImport(s.file, "torch_xla.core.xla_model", alias="xm")
        assert s.after(definition, xm, definition) == after


def test_a_definition_takes_tabs():
    s = Snippet("def f():\n\tuse\n")
    result = s.after(AddDefinition(s.file, CLASS, s.expr("use")))
    assert result == CLASS.replace("    ", "\t") + "\n\ndef f():\n\tuse\n"


def test_a_definition_replaces_no_other():
    s = Snippet("class On: pass\nuse\n")
    with pytest.raises(Refusal, match="taken"):
        s.after(AddDefinition(s.file, CLASS, s.expr("use")))


def test_an_assignment_comes_right_after_the_imports_it_needs():
    before = "import torch\n\nN = 1\n\n\ndef f(): use\n"
    after = "import torch\nimport torch_xla\n\nd = torch_xla.device()\n\nN = 1\n\n\ndef f(): use\n"
    for text in (before, after):
        s = Snippet(text)
        definition = AddDefinition(s.file, "d = torch_xla.device()", s.expr("use"))
        assert s.after(definition, AddImport(s.file, "torch_xla")) == after


@pytest.mark.parametrize("has_helper", [False, True])
def test_an_assignment_follows_the_function_that_it_calls(has_helper):
    helper, rest = "def pick():\n    return 1\n\n\n", "def f(): use\n"
    s = Snippet("import torch\n\n\n" + helper * has_helper + rest)
    added = (AddDefinition(s.file, code, s.expr("use")) for code in (helper[:-2], "d = pick()"))
    lines = list(filter(None, s.after(*added).splitlines()))
    assert lines == ["import torch", "def pick():", "    return 1", "d = pick()", "def f(): use"]


@pytest.mark.parametrize("head", ["import os\n\n", "import os\n\n\n", ""])
def test_a_definition_stands_two_lines_below_a_new_import(head):
    s = Snippet(f"{head}def f(): use\n")
    result = s.after(AddDefinition(s.file, CLASS, s.expr("use")), AddImport(s.file, "sys"))
    assert result.endswith(f"import sys\n\n\n{CLASS}\n\ndef f(): use\n")
