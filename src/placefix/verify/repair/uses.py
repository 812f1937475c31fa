"""The last resort: convert an operand where it is used, in the way that fits all its values."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from itertools import chain, repeat

from placefix.interpreter.contexts import Snapshot
from placefix.model.changes import Append, Change, RemoveArgument, Wrap
from placefix.placement.locate import may_be_other_than_tensor
from placefix.semantic.definitions import names_read
from placefix.semantic.nodes import (
    is_store,
    keyword,
    method_of,
    parse_expression,
    receiver_of,
    same_code,
)
from placefix.simulate.protocol import Clash, Container, Evidence, Leaf, Mismatch, Role
from placefix.verify.repair.operands import TENSORS, Seen, Site, expressions_at

Roles = Mapping[str, Role]


def repairs(
    mismatch: Mismatch,
    evidence: Evidence | None,
    sites: list[Site | None],
    seen: Mapping[ast.expr, Seen],
) -> Iterator[list[Change]]:
    """The alternatives, the best first. `sites` are the user's calls, innermost first."""
    if not sites or sites[0] is None:
        return
    frames = chain(evidence.at_meeting if evidence else (), repeat({}))
    calls = [
        (site, roles, [seen[one] for one in expressions_at(site) if one in seen])
        for site, roles in zip(sites, frames, strict=False)
        if site
    ]
    (site, _, operands), stray, clash = calls[0], mismatch.strays[0], mismatch.clash
    on_device = [one for one in operands if one.on_device]
    is_update = _writes(site[0]) and bool(on_device)  # of a host tensor, which must not be copied
    if clash is Clash.MIXED:
        # A caller that passes the stray has forgotten the move, and not the function.
        for outer, roles, given in (
            reversed(calls[: 1 if is_update else None]) if stray.calls else ()
        ):
            passed = [one for one in given if one.comes_from(stray.calls[0])]
            yield _to_device(outer, roles, passed)
        if evidence and not evidence.used_on_host:  # a module moves in place, for all its users
            yield from (_callee_to_device(*call) for call in reversed(calls))
    if clash is Clash.HOST_ONLY:  # one of them, such as the lengths that follow the data
        yield from (_to_host(site, [one], is_for_numpy=False) for one in reversed(on_device))
    elif clash is Clash.NUMPY:
        for outer, _, given in calls:
            yield _to_host(outer, [one for one in given if one.on_device], is_for_numpy=True)
    elif clash is Clash.INDEXED or (clash is Clash.MIXED and is_update):
        yield _to_host(site, on_device, is_for_numpy=False)
    elif clash is Clash.GENERATOR:
        yield _draw_on_host(site)


def _draw_on_host(site: Site) -> list[Change]:
    """`torch.rand(n, generator=g, device=d)` becomes `torch.rand(n, generator=g).to(d)`."""
    call, file = site[0], site[1].file
    if not isinstance(call, ast.Call) or keyword(call, "requires_grad"):
        return []
    if not (keyword(call, "generator") and (device := keyword(call, "device"))):
        return []
    return [
        RemoveArgument(file, call, device),
        Append(file, call, f".to({file.code(device.value)})"),
    ]


def _writes(node: ast.AST) -> bool:
    """`a += b`, `a[i] = b` and `a.add_(b)`: a moved copy of `a` would take the update with it."""
    return isinstance(node, ast.AugAssign) or is_store(node) or method_of(node).endswith("_")


def _to_device(site: Site, roles: Roles, operands: list[Seen]) -> list[Change]:
    node = site[0]
    target = node.func if isinstance(node, ast.Call) else node
    written = target.value if isinstance(target, ast.Attribute | ast.Subscript) else None
    device = _device(site, roles, operands)
    if device is None or (_writes(node) and any(one.node is written for one in operands)):
        return []
    moves = (_each(site, one, f".to({device})") for one in operands)
    return list(filter(None, moves))


def _callee_to_device(site: Site, roles: Roles, operands: list[Seen]) -> list[Change]:
    node, snapshot = site
    modules = [one for one in operands if one.leaves == {Leaf.MODULE} and one.on_host]
    modules = [one for one in modules if one.container is Container.NONE and not one.on_device]
    device = _device(site, roles, modules)
    called = [one for one in modules if isinstance(node, ast.Call) and one.node is node.func]
    return [Append(snapshot.file, one.node, f".to({device})") for one in called if device]


def _to_host(site: Site, operands: list[Seen], *, is_for_numpy: bool) -> list[Change]:
    def conversion(operand: Seen) -> Change | None:
        is_single = operand.container is Container.NONE
        if operand.leaves == {Leaf.SCALAR, Leaf.NUMBER}:
            return _each(site, operand, ")", before="float(")
        if operand.leaves == {Leaf.SCALAR} and is_for_numpy and not is_single:
            return _each(site, operand, ".item()")
        suffix = ".detach().cpu()" if operand.has_graph and is_for_numpy else ".cpu()"
        return _each(site, operand, suffix)

    return list(filter(None, map(conversion, operands)))


def _each(site: Site, operand: Seen, after: str, before: str = "") -> Change | None:
    """Convert the operand, or else each item of it."""
    node, (call, snapshot) = operand.node, site
    if node is not receiver_of(call, "numpy") and not before and _is_doubtful(snapshot, node):
        return None
    item, key = _unused(snapshot, "t", "item"), _unused(snapshot, "k", "key")
    converted, file = f"{before}{item}{after}", snapshot.file
    if not (before or operand.leaves <= TENSORS):
        if operand.container is Container.NONE or Leaf.MODULE in operand.leaves:
            return None
        converted += f" if hasattr({item}, {file.quote}cpu{file.quote}) else {item}"
    keywords = call.keywords if isinstance(call, ast.Call) else []
    is_unpacked = any(one.arg is None and one.value is node for one in keywords)
    match operand.container:
        case Container.NONE:
            return Wrap(file, node, before, after) if before else Append(file, node, after)
        case _ if node is receiver_of(call, method_of(call)):
            return None  # the method may change the container itself
        case Container.LIST if _is_atom(node):
            return Wrap(file, node, f"[{converted} for {item} in ", "]")
        case Container.ROWS if _is_atom(node) and "row" not in snapshot.variables:
            return Wrap(file, node, f"[[{converted} for {item} in row] for row in ", "]")
        case Container.TUPLE if _is_atom(node):
            return Wrap(file, node, f"tuple({converted} for {item} in ", ")")
        case Container.DICT | Container.MAPPING if _is_atom(node):
            if is_unpacked or operand.container is Container.DICT:
                return Wrap(file, node, f"{{{key}: {converted} for {key}, {item} in ", ".items()}")
    return None


def _is_atom(node: ast.expr) -> bool:
    return isinstance(node, ast.Name | ast.Attribute | ast.Subscript | ast.Call | ast.ListComp)


def _unused(snapshot: Snapshot, *names: str) -> str:
    """A name for a comprehension's variable, which must not hide the one that names the device."""
    return next((name for name in names if name not in snapshot.variables), names[-1])


def _is_doubtful(snapshot: Snapshot, node: ast.expr) -> bool:
    """Whether a path that did not run may bring None or a number here, with no test in between."""
    around = snapshot.context.module.source.model.ancestors(node)
    tests = (one.test for one in around if isinstance(one, ast.If | ast.IfExp))
    is_tested = any(same_code(part, node) for test in tests for part in ast.walk(test))
    return not is_tested and may_be_other_than_tensor(snapshot, ast.unparse(node))


def _device(site: Site, roles: Roles, moved: list[Seen]) -> str | None:
    """A script names its `device`; a function follows what the same expression uses."""
    node, snapshot = site
    parts = {ast.unparse(one) for one in ast.walk(node) if isinstance(one, ast.expr)}
    parts -= {ast.unparse(one.node) for one in moved}
    nearby = parts | {f"next({part}.parameters())" for part in parts}
    function = snapshot.function
    parameters = {one.arg for one in function.node.args.args} if function else set()

    def is_given(code: str) -> bool:
        return not parameters.isdisjoint(names_read(parse_expression(code) or node))

    devices = [code for code in roles if roles[code] is Role.DEVICE]
    tensors = [
        code
        for code in roles
        if roles[code] is Role.TENSOR and not may_be_other_than_tensor(snapshot, code)
    ]
    choices = (
        *(code for code in devices if function is None or is_given(code)),
        *(f"{code}.device" for code in tensors if code in nearby),
        *(f"{code}.device" for code in tensors if is_given(code)),
        *devices,
    )
    return choices[0].replace("'", snapshot.file.quote) if choices else None
