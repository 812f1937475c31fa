"""Gives a helper a `device` parameter, where no existing caller can notice."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from placefix.interpreter.anchors import local_names
from placefix.interpreter.facts import Facts
from placefix.interpreter.places import Origin
from placefix.interpreter.values import DEFAULT_CPU, NONE
from placefix.model.changes import AddImport, AddParameter, Change, FunctionNode
from placefix.rules.repairs.spelling import spell

NAME = "device"
_UNSET = (NONE, DEFAULT_CPU)

# Any other decorator may depend on the signature.
_TRANSPARENT_DECORATORS = frozenset(
    {"staticmethod", "classmethod", "no_grad", "inference_mode", "script", "lru_cache", "cache"}
)


@dataclass(frozen=True)
class Parameter:
    name: str
    changes: list[Change]


def device_parameter(facts: Facts, result: Origin) -> Parameter | None:
    """The parameter through which this call can tell its callee the device."""
    call, inside = result.node, result.sources[0].snapshot
    function = inside.frame.function
    if function is None or type(call) is not ast.Call or isinstance(function.node, ast.Lambda):
        return None
    is_direct = function.name in (getattr(call.func, "id", ""), getattr(call.func, "attr", ""))
    is_spread = any(type(a) is ast.Starred for a in call.args) or not all(
        k.arg for k in call.keywords
    )
    if (
        not is_direct
        or is_spread
        or any(s.snapshot.frame.function is not function for s in result.sources)
    ):
        return None
    if (unused := _omitted_parameter(result, function.node)) is not None:
        return Parameter(unused, [])
    is_overridden = function.owner is not None and facts.method_counts[function.name] > 1
    is_fixed = function.name.startswith("__") or function.decorators - _TRANSPARENT_DECORATORS
    uses_name = NAME in local_names(function.node) or any(
        getattr(node, "id", None) == NAME for node in ast.walk(function.node)
    )
    # With `**kwargs`, a caller may be passing a `device` already, for another purpose.
    if (
        is_overridden
        or is_fixed
        or uses_name
        or function.node.args.kwarg
        or not facts.is_named(function.module)
    ):
        return None
    annotation, imports = _annotation(result, function.node)
    added = AddParameter(inside.file, function.node, NAME, "None", annotation)
    return Parameter(NAME, [added, *imports])


def _omitted_parameter(result: Origin, function: FunctionNode) -> str | None:
    """A parameter that already says where to build, and that this call leaves out."""
    assert type(result.node) is ast.Call
    signature, inside = function.args, result.sources[0].snapshot
    given = {keyword.arg for keyword in result.node.keywords}
    positional = [parameter.arg for parameter in signature.posonlyargs + signature.args]
    given.update(positional[: len(result.node.args) + bool(inside.frame.receiver)])
    omitted = {parameter.arg for parameter in signature.args + signature.kwonlyargs} - given
    for source in result.sources:
        for keyword in getattr(source.node, "keywords", ()):
            name: str = getattr(keyword.value, "id", "")
            if (
                keyword.arg == NAME
                and name in omitted
                and source.snapshot.variables.get(name) in _UNSET
            ):
                return name
    return NAME if NAME in omitted and inside.variables.get(NAME) in _UNSET else None


def _annotation(result: Origin, function: FunctionNode) -> tuple[str | None, list[Change]]:
    module = result.sources[0].snapshot.frame.module
    text = module.file.text
    # TorchScript takes a parameter without an annotation for a tensor.
    may_be_scripted = (
        "jit.script" in text or "jit.script" in result.snapshot.frame.run.module.file.text
    )
    is_annotated = any(getattr(node, "annotation", None) for node in ast.walk(function.args))
    if not is_annotated and not may_be_scripted:
        return None, []
    device, imports = spell(module, "torch.device")
    if device == NAME:  # `from torch import device`, which would read as the parameter
        device, imports = "torch.device", [AddImport(module.file, "torch")]
    if "Optional[" not in text and "| None" in text and not may_be_scripted:
        return f"{device} | None", imports
    optional, more_imports = spell(module, "typing.Optional")
    return f"{optional}[{device}]", imports + more_imports
