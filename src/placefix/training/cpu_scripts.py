"""The scripts that were written for the CPU alone, and how they say so."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress

from placefix.semantic.caching import remembered
from placefix.semantic.model import SemanticModel
from placefix.semantic.modules import is_main_guard
from placefix.semantic.nodes import argument, constant, method_of, receiver_of
from placefix.source.file import SourceFile
from placefix.source.problem import FileProblem
from placefix.source.syntax import parse
from placefix.training.host_only import cpu_demands
from placefix.training.program import Program
from placefix.training.provenance import beginnings
from placefix.training.scripts import scripts_with
from placefix.training.selection import script_files
from placefix.training.tensors import is_module, is_on_device
from placefix.training.whereabouts import is_on_host, is_tensor, is_unknown, runs_on_device
from placefix.training.work import reach

_PLACE_BY_THEMSELVES = (
    *("accelerate.", "composer.", "deepspeed.", "fastai.", "ignite.", "skorch.", "torch_xla."),
    *("lightning.", "pytorch_lightning.", "stable_baselines3.", "transformers.Trainer"),
    *("transformers.Seq2SeqTrainer", "torch.nn.DataParallel", "torch.nn.parallel.DataParallel"),
)


def placements(model: SemanticModel) -> Iterator[tuple[ast.expr, ast.expr | None]]:
    """All that may put something on a device, with the argument that says where, if one does."""
    for call in model.every(ast.Call):
        name, method = model.resolve_qualified_name(call.func), method_of(call)
        is_positional = method == "to" or name == "torch.set_default_device"
        if method in ("cuda", "xpu") or name.startswith(_PLACE_BY_THEMSELVES):
            yield call, None
        elif device := (
            argument(call, 0 if is_positional else None, "device")
            or argument(call, None, "device_map")
        ):
            yield call, device
    types = (node for node in model.every(ast.Attribute) if node.attr.endswith("Tensor"))
    texts = (node for node in model.every(ast.Constant) if isinstance(node.value, str))
    for node in (*types, *texts):
        name = str(constant(node) or model.resolve_qualified_name(node))
        if name.startswith("torch.cuda.") and name.endswith("Tensor"):
            yield node, None


def trains_without_a_device(files: Sequence[SourceFile]) -> bool:
    """Whether, by its syntax alone, some file trains and none puts anything anywhere."""
    if not any("backward" in file.text for file in files):  # spares most runs the parsing
        return False
    trains = False
    # One short file that moves something settles it.
    for file in sorted(files, key=lambda one: (".to(" not in one.text, len(one.text))):
        with suppress(FileProblem):
            model = SemanticModel(parse(file))
            if any(placements(model)):
                return False
            imported = {model.imported_by(alias).package for alias in model.every(ast.alias)}
            trains |= "torch" in imported and bool(backward_calls(model))
    return trains


def backward_calls(model: SemanticModel) -> list[ast.Call]:
    return [call for call in map(model.call_of, model.attributes("backward")) if call]


@remembered
def cpu_only_files(program: Program) -> set[SourceFile]:
    """The files of the scripts that, run with their defaults, put nothing on an accelerator."""
    leaving: dict[SourceFile, ast.expr] = {}  # one settles it for its file
    for node, device in placements(program):
        file = program.file_of(node)
        if file not in leaving and (device is None or not _stays(program, node, device)):
            leaving[file] = node
    unplaced = program.trees.keys() - scripts_with(program, leaving.values())
    in_scripts = script_files(program.graph, tuple(file.path for file in unplaced))
    return {file for file in unplaced if file.path in in_scripts}


def portable_files(program: Program) -> set[SourceFile]:
    """Those of them that nothing ties to the CPU."""
    if _only_defines(program):
        return set()
    return cpu_only_files(program) - scripts_with(program, cpu_demands(program))


def _only_defines(program: Program) -> bool:
    """Whether it is a library of models, which are placed by whoever builds them."""
    tops = (statement for tree in program.trees.values() for statement in tree.body)
    run = (node for node in reach(program, tops) if isinstance(node, ast.expr))
    is_script = any(is_module(program, node) or is_main_guard(node) for node in run)
    return not is_script and not backward_calls(program)


def _stays(program: Program, placement: ast.expr, device: ast.expr) -> bool:
    """Whether the argument can only be the CPU, a dtype, or wherever another tensor is."""
    moved = receiver_of(placement, "to")
    for source in beginnings(program, device):
        match source:
            case ast.Constant("cpu" | None) | ast.Attribute(_, "dtype"):
                continue
            case ast.Attribute(_, "device") if not (moved and is_module(program, moved)):
                continue
            case ast.Attribute() if program.name_of(source).startswith("torch."):
                continue
        if not is_tensor(program, source):
            return False
    return True


def backward_passes_on_host(program: Program) -> Iterator[ast.Call]:
    """Not those of a library, which works wherever the tensors of its callers are."""
    tops = (statement for file in cpu_only_files(program) for statement in program.trees[file].body)
    in_cpu_script = set(reach(program, tops))
    tied = cpu_only_files(program) - portable_files(program)
    for call, loss in program.method_calls("backward"):
        is_run = call in in_cpu_script or program.file_of(call) in tied  # by a worker, say
        is_torchs = is_tensor(program, loss) or is_unknown(program, loss)
        if (is_torchs and is_run) or _is_computed_on_host(program, loss):
            yield call


def _is_computed_on_host(program: Program, loss: ast.expr) -> bool:
    """Whether the loss is on the host, and nothing in the same loop is on a device."""
    loops = (n for n in program.enclosing(loss) if isinstance(n, ast.For | ast.While))
    around = next(loops, program.scope_of(loss))
    return is_on_host(program, loss) and not any(
        is_on_device(program, node) or runs_on_device(program, node)
        for node in reach(program, program.children[around])
        if isinstance(node, ast.expr)
    )
