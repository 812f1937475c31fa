"""A port leaves no constant operand, dead or equal branch, orphaned comment or second helper."""

from textwrap import dedent

import pytest
from support.xla import migrate


def ported(code):
    text = migrate({"main.py": "import torch\noptions = read()\n" + dedent(code)})[0]["main.py"]
    return text.partition("read()\n")[2]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("f(options.slow and not torch.cuda.is_available())\n", "f(False)\n"),
        ("f(not options.cpu or torch.cuda.is_available())\n", "f(True)\n"),
        ("f(options.gpu or torch.cuda.is_available())\n", "f(options.gpu or True)\n"),
        ("f(ask() and not torch.cuda.is_available())\n", "f(ask() and False)\n"),
        ("f(a != 'x' and torch.cuda.is_available() and (b or c))\n", "f(a != 'x' and (b or c))\n"),
        ("f(a(), torch.cuda.is_available() or ask())\n", "f(a(), True)\n"),
        (
            "if options.fast:\n    torch.cuda.empty_cache()\n    f()\nelse:\n    f()\n",
            "f()\n",
        ),
        (
            """
            if options.exact:
                torch.backends.cudnn.deterministic = True  # slower
            else:
                torch.backends.cudnn.benchmark = True
            f()
            """,
            "f()\n",
        ),
        ("f(torch.device('cuda') if x.is_cuda else torch.device('cpu'))\n", "f(x.device)\n"),
        (
            "if a:\n    f()\nelse:\n    torch.cuda.empty_cache()  # why\ng()\n",
            "if a:\n    f()\ng()\n",
        ),
        ("if a > 1:\n    torch.cuda.init()\nelse:\n    f()\n", "if not (a > 1):\n    f()\n"),
        ("if not a:\n    torch.cuda.init()\nelse:\n    f()\n", "if a:\n    f()\n"),
        (
            "if a:\n    pass\nelse:\n    torch.cuda.init()\n    f()\n",
            "if a:\n    pass\nelse:\n    f()\n",
        ),
        ("try:\n    torch.cuda.init()\nexcept OSError:\n    g()\nf()\n", "f()\n"),
        ("with torch.cuda.device(0):\n    f()  # stays\n    g()\n", "f()  # stays\ng()\n"),
        (
            "on = torch.cuda.is_available()\nf(f'{on}', 1 if on else 2)\n",
            "on = True\nf(f'{on}', 1)\n",
        ),
        ("f(1 if options.fast else 1)\n", "f(1 if options.fast else 1)\n"),
        (
            """
            f()

            # Let cuDNN choose.
            torch.backends.cudnn.benchmark = True  # faster

            if torch.cuda.is_available():
                g()  # stays
            else:
                # No GPU here.
                h()
            """,
            "f()\n\ng()  # stays\n",
        ),
    ],
)
def test_nothing_is_left_over(before, after):
    assert ported(before).lstrip("\n") == after


SCRIPT = "import torch\n{}\nprint(torch.ones(2).cuda(0), size())\n"
TOOLS = "import torch\n\n\ndef size():\n    return torch.tensor(2)\n"


def copies(program):
    result = migrate(program, "accelerator")[0]
    assert migrate(result, "accelerator")[0] == result
    return [name for name, text in result.items() if "def accelerator_or_cpu" in text]


def test_scripts_share_a_helper_through_a_module_that_they_import():
    script = SCRIPT.format("from tools import size")
    assert copies({"a.py": script, "b.py": script, "tools.py": TOOLS}) == ["tools.py"]
    assert copies({"a.py": script, "tools.py": TOOLS}) == ["a.py"]


def test_a_helper_is_not_imported_in_a_circle():
    tools = "import a\nimport b\n" + TOOLS
    script = SCRIPT.format("import tools\nsize = lambda: tools.size()")
    assert copies({"a.py": script, "b.py": script, "tools.py": tools}) == ["a.py", "b.py"]
