"""Each `reveal(expression)` has the expected answer in the comment on its line."""

import ast
import gc
import weakref
from textwrap import dedent

import pytest

from placefix.semantic.conditions import is_not_none, runs_only_as_main, runs_only_if
from placefix.semantic.flow import reaching
from placefix.semantic.model import SemanticModel
from placefix.semantic.nodes import same_code
from placefix.semantic.scopes import claim_name, identifier, path_of, variable_of


def check(ask, source):
    lines = dedent(source).splitlines()
    model = SemanticModel(ast.parse(dedent(source)))
    calls = [call for call in model.every(ast.Call) if identifier(call.func) == "reveal"]
    got = {call.lineno: str(ask(model, call.args[0])) for call in calls}
    assert got == {n: line.partition("# ")[2] for n, line in enumerate(lines, 1) if "# " in line}


def qualified_name(model, node):
    return model.resolve_qualified_name(node) or "unknown"


def scope(model, node):
    owner = variable_of(model, node).scope
    return identifier(owner) or type(owner).__name__


def test_imports_aliases_and_builtins_have_qualified_names():
    check(
        qualified_name,
        """
        import math, torch as pt
        import os.path
        from torch import nn
        from . import sibling
        F = pt.nn.functional
        relu, size = F.relu, len
        reveal(pt.zeros)  # torch.zeros
        reveal(os.path.join)  # os.path.join
        reveal(nn.Linear)  # torch.nn.Linear
        reveal(sibling.f)  # .sibling.f
        reveal(relu)  # torch.nn.functional.relu
        reveal(size)  # builtins.len
        reveal(nn.Linear().weight)  # unknown
        reveal(undefined)  # unknown
        """,
    )


def test_a_name_that_is_shadowed_or_bound_twice_is_not_the_import():
    check(
        qualified_name,
        """
        import torch
        from torch import nn
        def range(): ...
        def f(torch, fallback=reveal(torch)):  # torch
            reveal(torch.zeros)  # unknown
            import numpy as np
            reveal(np.zeros)  # numpy.zeros
        def g():
            global nn
            nn = other()
        a = b
        b = a
        reveal(np.zeros)  # unknown
        reveal(range)  # unknown
        reveal(nn.Linear)  # unknown
        reveal(a)  # unknown
        [reveal(torch) for torch in lights]  # unknown
        reveal(torch)  # torch
        """,
    )


def test_an_optional_import_keeps_its_name_but_a_choice_of_two_has_none():
    check(
        qualified_name,
        """
        try:
            import wandb
            from apex import amp
        except ImportError:
            wandb = None
            from torch import amp
        reveal(wandb.log)  # wandb.log
        reveal(amp)  # unknown
        """,
    )


def test_names_resolve_to_the_scopes_that_python_gives_them():
    check(
        scope,
        """
        x = 0
        class C:
            x = 1
            reveal(x)  # C
            [x for x in reveal(x)]  # C
            [reveal(x) for _ in ()]  # Module
            def method(self):
                reveal(x)  # Module
        def outer(x):
            def inner():
                nonlocal x
                x = 2
                reveal(x)  # outer
            def other():
                global x
                reveal(x)  # Module
            [reveal(x) for x in ()]  # ListComp
            [last := item for item in x]
            reveal(last)  # outer
            lambda x: reveal(x)  # Lambda
            lambda x=reveal(x): x  # outer
            try: ...
            except OSError as error:
                reveal(error)  # outer
        """,
    )


def test_a_use_sees_the_last_sure_assignment_and_those_since():
    check(
        lambda model, node: sorted(model.parent[n].value.value for n in reaching(model, node)),
        """
        def f(flag):
            x = 1
            x = 2
            reveal(x)  # [2]
            if flag:
                x = 3
                reveal(x)  # [3]
            reveal(x)  # [2, 3]
            while flag:
                reveal(x)  # [2, 3, 4]
                x = 4
        """,
    )


def test_an_attribute_of_the_receiver_belongs_to_the_class():
    def path(model, node):
        found = path_of(model, node)
        return found and ".".join((found.root.name, *found.attributes))

    check(
        path,
        """
        class Trainer:
            def fit(this, other):
                reveal(this.net.weight)  # Trainer.net.weight
                reveal(other.net)  # other.net
                reveal(this.nets[0].weight)  # None
            @staticmethod
            def build(self):
                reveal(self.net)  # self.net
        """,
    )


def test_code_that_runs_only_if_a_condition_holds():
    def answer(model, node):
        uses = model.names(model.tree_of(node), "fast")
        for wanted in (True, False):
            parts = (part for use in uses for part in runs_only_if(model, use, wanted))
            if any(model.is_within(node, part) for part in parts):
                return wanted
        return "either"

    check(
        answer,
        """
        from sys import exit as leave
        def branches():
            if not fast:
                reveal(0)  # False
            else:
                reveal(0)  # True
            if fast or other:
                reveal(0)  # either
            fast and reveal(0)  # True
        def early_exit():
            if not fast:
                leave(1)
            reveal(0)  # True
        def no_exit(exit):
            if not fast:
                exit(1)
            reveal(0)  # either
        """,
    )


def test_a_test_for_none_holds_until_the_variable_is_assigned():
    check(
        is_not_none,
        """
        def f():
            x = first()
            reveal(x)  # False
            if x is not None and ready:
                reveal(x)  # True
            if x is None:
                reveal(x)  # False
                return
            reveal(x)  # True
            x = second()
            reveal(x)  # False
        """,
    )


def test_code_under_the_main_guard():
    check(
        runs_only_as_main,
        """
        if "__main__" == __name__:
            reveal(0)  # True
        else:
            reveal(0)  # False
        if mode == "__main__":
            reveal(0)  # False
        """,
    )


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [("a[ 'k' ].b", '(a["k"]).b', True), ("f(1)", "f(1.0)", False), ("a + b", "a - b", False)],
)
def test_the_same_code_is_a_matter_of_structure(first, second, is_same):
    assert same_code(ast.parse(first), ast.parse(second)) is is_same


def test_a_claimed_name_is_given_once():
    model = SemanticModel(tree := ast.parse("import loss"))
    assert [claim_name(model, tree, "loss") for _ in range(2)] == ["loss_2", "loss_3"]


def test_a_model_leaves_nothing_on_its_tree_and_does_not_keep_it_alive():
    model = SemanticModel(tree := ast.parse("len"))
    fields, reference = set(vars(tree)), weakref.ref(tree)
    assert model.resolve_qualified_name(tree.body[0].value) == "builtins.len"
    assert set(vars(tree)) == fields
    del model, tree
    gc.collect()
    assert reference() is None
