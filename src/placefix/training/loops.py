"""Step loops: those in which each iteration should become one graph."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce

from placefix.interpreter.objects import Loader
from placefix.interpreter.values import Constant, IterableWrapper, Unknown, Value
from placefix.semantic.caching import inferred, remembered
from placefix.semantic.nodes import argument, constant, in_order
from placefix.semantic.scopes import loads, stores
from placefix.semantic.search import reachable
from placefix.semantic.syntax import SCOPES
from placefix.training.devices import files_with_a_device
from placefix.training.program import Program
from placefix.training.tensors import is_forward, is_without_grad
from placefix.training.trainers import is_prepared_by_accelerate
from placefix.training.variables import definitions
from placefix.training.work import Work, optimizer_steps, reach, work_in

PL = "torch_xla.distributed.parallel_loader"
WRAPPER = f"{PL}.MpDeviceLoader"
LOOPS = (ast.For, ast.While, ast.ListComp, ast.GeneratorExp)
_FEW = 8
_DEEPEST = 4  # callers that are followed in a row
Loop = ast.For | ast.While | ast.ListComp | ast.GeneratorExp


@dataclass(eq=False)
class StepLoop:
    node: Loop
    is_wrapped: bool  # its iterable syncs before each batch and after the last
    work: Work  # of one iteration, apart from the step loops within it

    @property
    def body(self) -> list[ast.stmt]:
        return self.node.body if isinstance(self.node, ast.For | ast.While) else []


def header(loop: ast.AST) -> ast.For | ast.comprehension | None:
    match loop:
        case ast.For():
            return loop
        case ast.ListComp(_, [clause]) | ast.GeneratorExp(_, [clause]):
            return clause
    return None


def iteration(loop: Loop) -> list[ast.AST]:
    return [*loop.body] if isinstance(loop, ast.For | ast.While) else [loop.elt]


def is_progress_bar(name: str) -> bool:
    return name.partition(".")[0] == "tqdm" or name.endswith("rich.progress.track")


def layers(program: Program, iterable: ast.expr) -> Iterator[ast.expr]:
    """An iterable and what it is made from, through `enumerate`, `tqdm` and their variables."""
    yield iterable
    name = program.called(iterable)
    if isinstance(iterable, ast.Call) and (name == "builtins.enumerate" or is_progress_bar(name)):
        if inner := argument(iterable, 0, "iterable"):
            yield from layers(program, inner)
    elif isinstance(iterable, ast.Name) and Loader not in map(type, program.values(iterable)):
        match definitions(program, iterable) or _opened_by_with(program, iterable):
            case [ast.Call() as call] if program.scope_of(call) is program.scope_of(iterable):
                yield from layers(program, call)


def _opened_by_with(program: Program, name: ast.Name) -> list[ast.expr]:
    items = (program.parent[store] for store in stores(program, name))
    return [
        item.context_expr
        for item in items
        if isinstance(item, ast.withitem) and program.is_within(name, program.parent[item])
    ]


def _with_sources(value: Value) -> Iterator[Value]:
    yield value
    for source in value.sources if type(value) is IterableWrapper else ():
        yield from _with_sources(source)


def loaders_of(program: Program, loop: ast.AST) -> list[Loader]:
    clause = header(loop)
    parts = layers(program, clause.iter) if clause else ()
    values = (
        inner for part in parts for value in program.values(part) for inner in _with_sources(value)
    )
    return [value for value in values if type(value) is Loader]


def _is_wrapped(program: Program, loop: Loop) -> bool:
    def syncs(value: Value) -> bool:
        kinds = (inner.kind for inner in _with_sources(value) if type(inner) is IterableWrapper)
        return any(kind.endswith(("MpDeviceLoader", "per_device_loader")) for kind in kinds)

    clause = header(loop)
    for part in layers(program, clause.iter) if clause else ():
        values = program.values(part)
        if (values and all(map(syncs, values))) or is_prepared_by_accelerate(program, part):
            return True
        inner = (n for function in program.callees(part) for n in program.within(function))
        if any(program.called(node) == WRAPPER for node in (part, *inner)):
            return True
    return False


@remembered
def inside_models(program: Program) -> set[ast.AST]:
    """The functions that run as part of a module's `forward`."""
    roots: list[ast.AST] = [f for f in program.every(ast.FunctionDef) if f.name == "forward"]
    forwards = (call for call in program.every(ast.Call) if program.callees(call))
    roots += (f for call in forwards if is_forward(program, call) for f in program.callees(call))
    calls: dict[ast.AST, list[ast.AST]] = defaultdict(list)
    for call in program.every(ast.Call):
        if program.callees(call):
            calls[program.scope_of(call)] += program.callees(call)
    return set(reachable(roots, calls.__getitem__))


def trains_after(program: Program, node: ast.AST, depth: int = 0) -> bool:
    """Whether a backward pass or a step follows in the same iteration, here or in a caller."""
    outer = next((n for n in program.enclosing(node) if isinstance(n, LOOPS)), None)
    scope = program.scope_of(node)
    rest = program.rest_of(outer or scope, node)
    if work_in(program, rest, lambda n: isinstance(n, LOOPS)) & Work.TRAINING:
        return True
    callers = program.callers(scope) if outer is None and depth < _DEEPEST else []
    return any(trains_after(program, call, depth + 1) for call in callers)


def step_loop(program: Program, node: ast.AST) -> StepLoop | None:
    return _classify(program, node) if isinstance(node, LOOPS) else None


@inferred(None)  # a recursive function may reach its own loop
def _classify(program: Program, node: Loop) -> StepLoop | None:
    is_in_model = program.scope_of(node) in inside_models(program)
    if is_in_model or program.file_of(node) not in files_with_a_device(program):
        return None
    work = own_work(program, iteration(node))
    loop = StepLoop(node, _is_wrapped(program, node), work)
    if loop.is_wrapped or loaders_of(program, node):
        return loop if work & Work.DEVICE else None
    if not isinstance(node, ast.For | ast.While):
        return loop if Work.TRAINING in work else None
    if _iterates_over_models(program, node):
        return None
    if work & Work.STEP:
        return None if _is_part_of_a_step(program, node) else loop
    if work & Work.BACKWARD:
        return None if trains_after(program, node) else loop
    has_inner = any(step_loop(program, inner) for inner in reach(program, node.body))
    if work & Work.FORWARD and not has_inner:
        return loop if is_without_grad(program, node) or not trains_after(program, node) else None
    return None


def _is_part_of_a_step(program: Program, loop: ast.For | ast.While) -> bool:
    """Whether it is a short `range` loop in a loop over batches, such as a GAN critic's."""
    match loop, program.parent[loop]:
        case ast.For(_, ast.Call(function, [count])), ast.For() as outer if (
            program.resolve_qualified_name(function) == "builtins.range"
        ):
            counts = [v.value if type(v) is Constant else None for v in program.values(count)]
            is_few = bool(counts) and all(type(n) is int and n <= _FEW for n in counts)
            return is_few and bool(loaders_of(program, outer) or _is_wrapped(program, outer))
    return False


def _iterates_over_models(program: Program, loop: ast.For | ast.While) -> bool:
    """Whether the loop's own variable is the module that it calls or the optimizer it steps."""
    targets = program.within(loop.target, ast.Name) if isinstance(loop, ast.For) else ()
    uses = {use for target in targets for use in loads(program, target)}
    calls = program.within(loop, ast.Call)
    return any(optimizer_steps(program).get(call, call.func) in uses for call in calls)


def own_work(program: Program, roots: Iterable[ast.AST]) -> Work:
    return reduce(Work.__or__, (_own_work(program, root) for root in roots), Work.NONE)


@remembered
def _own_work(program: Program, root: ast.AST) -> Work:
    return work_in(program, [root], lambda node: step_loop(program, node) is not None)


def own_nodes(program: Program, roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """What `roots` run, through calls, apart from the step loops within them."""
    return reach(program, roots, lambda node: step_loop(program, node) is not None)


@remembered
def step_loops(program: Program) -> list[StepLoop]:
    nodes = (node for kind in LOOPS for node in program.every(kind))
    return [loop for node in nodes if (loop := step_loop(program, node))]


def loop_around(program: Program, node: ast.AST) -> StepLoop | None:
    """The innermost step loop of the same function whose iterations run `node`."""
    for outer in program.enclosing(node):
        loop = step_loop(program, outer)
        if loop and any(program.is_within(node, part) for part in iteration(loop.node)):
            return loop
    return None


def is_in_every_step(program: Program, loop: StepLoop) -> bool:
    """Whether each step of another loop runs this one."""
    outer = loop_around(program, loop.node)
    return outer is not None and not program.is_conditional(loop.node, outer.node)


@remembered
def _loops_by_node(program: Program) -> dict[ast.AST, list[StepLoop]]:
    found: dict[ast.AST, list[StepLoop]] = {}
    for loop in step_loops(program):
        for node in own_nodes(program, iteration(loop.node)):
            found.setdefault(node, []).append(loop)
    return found


def loops_running(program: Program, node: ast.AST) -> list[StepLoop]:
    """The step loops whose iterations run `node`, also through calls."""
    return _loops_by_node(program).get(node, [])


def rest_of_step(program: Program, node: ast.AST, loop: StepLoop, depth: int = 0) -> list[ast.stmt]:
    """The statements that follow `node` in an iteration, also after its function returns."""
    if program.is_within(node, loop.node):
        return program.rest_of(loop.node, node)
    scope = program.scope_of(node)
    rest = program.rest_of(scope, node)
    for call in program.callers(scope) if depth < _DEEPEST else ():
        if loop in loops_running(program, call):
            rest += rest_of_step(program, call, loop, depth + 1)
    return rest


def is_periodic(branch: ast.AST) -> bool:
    """Whether it is an `if` that holds on few steps: `step % 10 == 0`, or `step == 0`."""
    return isinstance(branch, ast.If) and not branch.orelse and _is_rarely(branch.test, True)


def _is_rarely(test: ast.expr, answer: bool) -> bool:
    match test:
        case ast.UnaryOp(ast.Not(), operand):
            return _is_rarely(operand, not answer)
        case ast.BoolOp(_, operands):
            return any(_is_rarely(operand, answer) for operand in operands)
        case ast.BinOp(_, ast.Mod()):
            return not answer
        case ast.Compare(_, [ast.Eq() | ast.In() | ast.NotEq() | ast.NotIn() as sign]):
            is_text = any(isinstance(constant(part), str) for part in in_order(test))
            return not is_text and answer == isinstance(sign, ast.Eq | ast.In)
        case ast.Compare(left, [ast.Gt() | ast.GtE()], [right]) | ast.Compare(
            right, [ast.Lt() | ast.LtE()], [left]
        ):
            elapsed = left if answer else right  # `now - last > interval`
            return isinstance(elapsed, ast.BinOp) and isinstance(elapsed.op, ast.Sub)
    return False


def exits(program: Program, loop: ast.AST) -> Iterator[ast.Break | ast.Continue | ast.Return]:
    """The statements that end an iteration of this loop early."""
    for statement in loop.body if isinstance(loop, ast.For | ast.While) else ():
        for node in in_order(statement):
            if isinstance(node, ast.Break | ast.Continue | ast.Return):
                owners = SCOPES if isinstance(node, ast.Return) else (ast.For, ast.While)
                owner = next(n for n in program.ancestors(node) if isinstance(n, owners))
                if owner is loop or owner is program.scope_of(loop):
                    yield node


def has_known_source(program: Program, loop: StepLoop) -> bool:
    """False if the loop's iterable comes from unseen code, which may have wrapped it."""
    clause = header(loop.node)
    *_, source = layers(program, clause.iter) if clause else [None]
    return source is None or Unknown not in map(type, program.values(source))
