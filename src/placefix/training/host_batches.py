"""The data that a loop takes up on the host, a piece at a time, and that the device needs."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from placefix.interpreter.objects import place_of
from placefix.interpreter.observations import Meeting
from placefix.interpreter.origins import Origin, Part, data_of, history_of
from placefix.interpreter.places import is_chosen, is_on_host
from placefix.interpreter.values import Tensor, Unknown, Value
from placefix.semantic.caching import remembered
from placefix.semantic.flow import assigned_to, reaching
from placefix.semantic.nodes import attribute_name, is_store, parts_of, receiver_of
from placefix.semantic.scopes import identifier, loads, stores
from placefix.training.host_only import is_in_dataset
from placefix.training.learners import is_in_model
from placefix.training.program import Program
from placefix.training.sources import inputs_of
from placefix.training.whereabouts import is_tensor
from placefix.training.work import Work, work_in


@dataclass(frozen=True)
class HostBatch:
    statement: ast.For | ast.Assign
    variables: list[ast.Name]  # those that belong on the device
    move: ast.Assign | None  # the line that already moves some of them, and nothing else


def host_batches(program: Program) -> Iterator[HostBatch]:
    """`x` and `y`, in `for x, y in loader` and in `x, y = next_batch()`."""
    if not _meetings(program):
        return
    statements: list[ast.For | ast.Assign] = [*program.every(ast.For), *program.every(ast.Assign)]
    for statement in statements:
        match statement:
            case ast.For(target, items, following) if not _yields_rows(program, items):
                pass
            case ast.Assign([ast.Tuple() as target], ast.Call() | ast.Name() | ast.Subscript()):
                following = program.after(statement)
            case _:
                continue
        names = [name for name in program.within(target, ast.Name) if _is_read(program, name)]
        strays = [
            n for n in names if _is_wanted(program, n) and not _is_moved_or_written(program, n)
        ]
        # Outside a loop, the placement rules do better unless this one line settles it all.
        is_batch = (
            isinstance(statement, ast.For)
            or _loop_around(program, statement)
            or (
                strays == names
                and not is_in_model(program, statement)
                and not any(_is_sliced(program, name) for name in names)
            )
        )
        if strays and is_batch and _is_driver_code(program, statement):
            move = next((line for line in following[:1] if isinstance(line, ast.Assign)), None)
            moved = _moved_by(move) if move else set()
            if not moved or not moved <= {name.id for name in names}:
                move, moved = None, set()
            yield HostBatch(statement, [n for n in names if n in strays or n.id in moved], move)


def _is_read(program: Program, name: ast.Name) -> bool:
    return is_store(name) and any(name in reaching(program, use) for use in loads(program, name))


def _moved_by(line: ast.Assign) -> set[str | None]:
    """The names in `x, y = x.to(device), y.to(device)`; none for any other line."""
    targets, values = parts_of(line.targets[0]).values(), parts_of(line.value).values()
    names = [identifier(target) for target in targets]
    sources = [identifier(receiver_of(value, "to") or value) for value in values]
    is_plain = all(isinstance(v, ast.Call) and len(v.args) == 1 and not v.keywords for v in values)
    return set(names) if is_plain and names == sources else set()


def batch_slices(program: Program) -> Iterator[ast.Subscript]:
    """`data[i : i + 32]`, where the loop changes `i` and not `data`."""
    for piece in program.every(ast.Subscript) if _meetings(program) else ():
        loop, user = _loop_around(program, piece), program.parent[piece]
        if not loop or is_store(piece) or not is_tensor(program, piece.value):
            continue
        if isinstance(user, ast.Subscript) or not _is_driver_code(program, piece):
            continue
        is_one_row = not isinstance(piece.slice, ast.Slice) and not is_tensor(program, piece.slice)
        if is_one_row and not work_in(program, loop.body) & Work.TRAINING:
            continue  # such as a step of a sequence
        is_piece = _changes_in(program, piece.slice, loop) and not _changes_in(
            program, piece.value, loop
        )
        if is_piece and _is_wanted(program, piece) and _reaches_a_meeting(program, piece):
            name = assigned_to(program, piece)
            is_kept = isinstance(name, ast.Name) and _is_moved_or_written(program, name)
            yield from () if is_kept or attribute_name(user) == "to" else [piece]


def _is_sliced(program: Program, name: ast.Name) -> bool:
    """Whether it is a data set, from which some loop or function takes pieces."""
    return any(
        not _pieces_taken(program).isdisjoint(data_of(place_of(value)))
        for value in program.values(name)
    )


@remembered
def _pieces_taken(program: Program) -> set[Origin]:
    """All that leads up to a host tensor which is indexed by a variable."""
    return {
        origin
        for piece in program.every(ast.Subscript)
        if any(program.within(piece.slice, ast.Name))
        for value in program.values(piece.value)
        if isinstance(value, Tensor)
        for origin in history_of(value.place)
    }


def _is_driver_code(program: Program, node: ast.AST) -> bool:
    return not is_in_dataset(program, node) and not (
        is_in_model(program, node)
        and not work_in(program, program.children[program.scope_of(node)]) & Work.TRAINING
    )


def _yields_rows(program: Program, items: ast.expr) -> bool:
    """Whether a loop goes through a tensor, which is better moved whole."""
    is_wrapper = isinstance(items, ast.Call) and program.called(items).startswith("builtins.")
    sources = items.args if isinstance(items, ast.Call) and is_wrapper else [items]
    return any(is_tensor(program, source) for source in sources)


def _loop_around(program: Program, node: ast.AST) -> ast.For | ast.While | None:
    return next((n for n in program.enclosing(node) if isinstance(n, ast.For | ast.While)), None)


def _changes_in(program: Program, node: ast.expr, loop: ast.stmt) -> bool:
    bound = (store for name in program.within(node, ast.Name) for store in stores(program, name))
    return any(program.is_within(store, loop) for store in bound)


def _is_moved_or_written(program: Program, name: ast.Name) -> bool:
    """A write to a copy would no longer reach the data set."""
    if any(isinstance(program.parent[store], ast.AugAssign) for store in stores(program, name)):
        return True
    for use in (use for use in loads(program, name) if name in reaching(program, use)):
        match user := program.parent[use]:
            case ast.Subscript() if is_store(user):
                return True
            case ast.Attribute(_, method) if method == "to" or (
                method.endswith("_") and method != "requires_grad_"
            ):
                return True
    return False


def _is_wanted(program: Program, node: ast.expr) -> bool:
    """Whether it is always a host tensor, which meets the device and has no use on the host."""
    values = program.values(node)
    return (
        bool(values)
        and all(_is_host_data(program, value) for value in values)
        and any(_meetings_of(program, value) for value in values)
    )


def _is_host_data(program: Program, value: Value) -> bool:
    if not isinstance(value, Tensor | Unknown) or not is_on_host(value.place) or value.rank == 0:
        return False
    parts = [origin for origin in data_of(value.place) if isinstance(origin, Part)]
    uses = (use for part in parts for use in program.placement.downstream(part))
    if any(map(program.placement.may_need_host, uses)):
        return False
    if isinstance(value, Tensor):
        return value.is_certain
    strays = (data_of(meeting.stray.place) for meeting in _meetings_of(program, value))
    return any(part in origins for origins in strays for part in parts) and not value.parts


def _meetings_of(program: Program, value: Value) -> list[Meeting]:
    origins = data_of(value.place) if isinstance(value, Tensor | Unknown) else []
    return [meeting for origin in origins for meeting in _meetings(program).get(origin, ())]


@remembered
def _meetings(program: Program) -> dict[Origin, list[Meeting]]:
    """The sure mismatches that each host origin leads to."""
    found: dict[Origin, list[Meeting]] = {}
    for meeting in (mismatch.meeting for mismatch in program.placement.mismatches):
        is_sure = meeting.contact.is_proven and is_chosen(meeting.place)
        for origin in history_of(meeting.stray.place) if is_sure else ():
            found.setdefault(origin, []).append(meeting)
    return found


def _reaches_a_meeting(program: Program, piece: ast.expr) -> bool:
    meetings = (m for value in program.values(piece) for m in _meetings_of(program, value))
    nodes = {meeting.stray_node or meeting.node for meeting in meetings}
    return any(
        piece in inputs_of(program, node)
        for node in nodes
        if isinstance(node, ast.expr) and node in program
    )
