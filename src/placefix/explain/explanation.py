"""Puts together what can be said about one traceback."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from placefix.analysis import Analysis
from placefix.engine.garbage import collector_paused
from placefix.explain import matching
from placefix.explain.errors import DeviceError, Family, OnHost, recognise
from placefix.explain.matching import Spot
from placefix.explain.related import related_findings
from placefix.explain.suspects import Suspect, half_ported, suspects
from placefix.explain.tracebacks import Frame, Traceback
from placefix.model.finding import Finding, Safety
from placefix.model.settings import Settings
from placefix.report.words import count, location
from placefix.source.file import SourceFile, Span
from placefix.source.read import read_if_possible

_WHAT_HAPPENED = {
    Family.MIXED: "A CPU tensor met a tensor on {backend}",
    Family.INDEXED: "A CPU tensor was indexed by a tensor on another device",
    Family.NUMPY: "A tensor on {backend} was given to numpy, which works on the CPU,",
    Family.LENGTHS: "`pack_padded_sequence` was given its lengths on {backend}, not on the CPU,",
    Family.GENERATOR: "A random generator was asked for numbers on another device than its own",
    Family.WORKER: "A forked process, such as a DataLoader's worker, used {backend}",
    Family.PINNED: "A tensor that is already on the device was to be pinned",
    Family.TWO_DEVICES: "Tensors on two different {backend} devices met",
    Family.NO_CUDA: "The program asked for CUDA, which that machine does not offer,",
    Family.SAVED_ELSEWHERE: "A checkpoint named a {backend} device that the machine lacks",
    Family.COLLECTIVE: "A CPU tensor was given to a collective that takes none, as on NCCL,",
    Family.NO_FLOAT64: "A float64 tensor was sent to MPS, which has no such type,",
    Family.NO_OPERATOR: "An operator that {backend} lacks was called",
}
_ADVICE = {
    Family.TWO_DEVICES: "placefix tells the CPU from a device, but not one device from another.",
    Family.NO_CUDA: "`placefix migrate --to accelerator` makes it use whatever device there is.",
    Family.SAVED_ELSEWHERE: 'Pass `map_location="cpu"`, or the device to use, to `torch.load`.',
    Family.NO_FLOAT64: "Convert it with `.float()` before the move; NumPy's default is float64.",
    Family.NO_OPERATOR: "Run that call on the CPU; on MPS, PYTORCH_ENABLE_MPS_FALLBACK=1 does so.",
}
_FOR_COLLECTIVES = (
    "Move it to this rank's device before the call, or give CPU tensors a back end: "
    '`init_process_group("cpu:gloo,cuda:nccl")`.'
)
_SIDES = {
    OnHost.WEIGHTS: "The message says that the layer's weights are on the CPU, not its input.",
    OnHost.INPUT: "The message says that the layer's input is on the CPU, not its weights.",
}
_REMEDIES = {
    Safety.SAFE: "`placefix fix` repairs it ({rule}).",
    Safety.UNSAFE: "`placefix fix --unsafe-fixes` repairs it ({rule}).",
    Safety.MANUAL: "It has no automatic fix; see `placefix rule {rule}`.",
}
_USES_XLA = re.compile(r"^\s*(import|from) torch_xla\b", re.MULTILINE)


@dataclass(frozen=True)
class Explanation:
    """Sentences and findings, in reading order."""

    parts: tuple[str | Finding, ...]
    is_about_devices: bool


def explain(
    tracebacks: Sequence[Traceback], files: Sequence[SourceFile], settings: Settings
) -> Explanation:
    traceback, error = _root_cause(tracebacks)
    outside = [frame for frame in traceback.frames if not matching.is_platform(frame)]
    spots = list(filter(None, (matching.find(frame, files) for frame in outside)))
    is_on_xla = _is_on_xla(traceback, error, spots)
    if error is None and not is_on_xla:
        subject = f"This {traceback.kind}" if traceback.kind else "What is shown here"
        return Explanation((f"{subject} is not a device error that placefix knows.",), False)
    with collector_paused():
        analysis = Analysis(files, read=read_if_possible)
        parts = (
            list(_device_error(traceback, error, outside, spots, analysis, settings))
            if error
            else []
        )
        if is_on_xla:
            parts += _on_xla(traceback, spots, analysis, is_device_error=error is not None)
    return Explanation(tuple(parts), True)


def _root_cause(tracebacks: Sequence[Traceback]) -> tuple[Traceback, DeviceError | None]:
    """The first device error: others in a chain or a log follow from it. Else the first error."""
    errors = [(one, recognise(one.message)) for one in tracebacks]
    ranked = sorted(errors, key=lambda pair: (pair[1] is None, not pair[0].frames))
    traceback, error = ranked[0]
    if error and error.on_host and not _is_in(traceback, "nn", "modules"):
        error = replace(error, on_host=None)  # without a layer, the argument's name says nothing
    return traceback, error


def _is_in(traceback: Traceback, *folders: str) -> bool:
    paths = map(matching.installed_path, traceback.frames[-4:])
    return any(path[: len(folders) + 1] == ("torch", *folders) for path in paths)


def _is_on_xla(traceback: Traceback, error: DeviceError | None, spots: Sequence[Spot]) -> bool:
    if error and error.family is not Family.NO_CUDA and error.family is not Family.INDEXED:
        return error.backend == "XLA"
    in_xla = any("torch_xla" in frame.parts for frame in traceback.frames)
    names_xla = re.search(r"\bxla\b", traceback.message, re.IGNORECASE) is not None
    return in_xla or names_xla or any(_USES_XLA.search(spot.file.text) for spot in spots)


def _name(spot: Spot) -> str:
    start = spot.file.line_starts[spot.line - 1]
    return _line_of(Span(spot.file, start, start))


def _line_of(span: Span) -> str:
    cell, line, _ = span.file.cell_position(span.start)
    return location(span.file.path, cell, line)


def _as_pasted(frame: Frame) -> str:
    path = "/".join(matching.installed_path(frame)) or frame.path
    return f"{path}:{frame.line}" if frame.line else path


def _device_error(
    traceback: Traceback,
    error: DeviceError,
    outside: Sequence[Frame],
    spots: Sequence[Spot],
    analysis: Analysis,
    settings: Settings,
) -> Iterator[str | Finding]:
    found = {id(spot.frame): spot for spot in spots}
    own = [frame for frame in outside if id(frame) in found or not matching.installed_path(frame)]
    spot = found.get(id(own[-1])) if own else None
    library = outside[-1] if outside and outside[-1] not in own else None
    if error.family is Family.NUMPY:
        library = None

    where = _name(spot) if spot else own and _as_pasted(own[-1])
    happened = _WHAT_HAPPENED[error.family].format(backend=error.backend)
    if library:
        package = matching.installed_path(library)[0].removesuffix(".py")
        called = f", called from {where}" if where else ""
        yield f"{happened} inside the library {package}, at {_as_pasted(library)}{called}."
    else:
        yield f"{happened} at {where}." if where else f"{happened.removesuffix(',')}."
    if error.on_host:
        yield _SIDES[error.on_host]
    if error.family is Family.COLLECTIVE:
        yield _FOR_COLLECTIVES
    if error.family in _ADVICE:
        is_ported = error.family is Family.NO_CUDA and _is_on_xla(traceback, error, spots)
        yield "`placefix migrate --to xla` ports the rest." if is_ported else _ADVICE[error.family]
        return

    known = _suspects(traceback, error, spots, analysis) if spot else []
    if len(known) > 1:
        yield f"{len(known)} values are on the wrong side there, and each needs a fix."
    for suspect in known:
        yield from _describe(suspect, error)
    if not known:
        reason = _why_not(own[-1] if own else None, spot, library, list(analysis.files.values()))
        if spot and (broken := [one for one in analysis.problems if one.path == spot.file.path]):
            reason = f"{location(spot.file.path)} cannot be analysed ({broken[0].cause})"
        yield f"placefix cannot tell which tensor is at fault: {reason}."
        if outside and outside[-1] not in own:
            yield from related_findings(error, spots, analysis.files.values(), settings)
        script = location(spots[0].file.path) if spots else "SCRIPT"
        yield f"Run `placefix verify {script}`: it follows the real tensors, and needs no GPU."


def _suspects(
    traceback: Traceback, error: DeviceError, spots: Sequence[Spot], analysis: Analysis
) -> list[Suspect]:
    # A traceback that was cut short lacks the script in which the tensor's story starts.
    for paths in ({spot.file.path for spot in spots}, None):
        facts = analysis.facts(paths)
        if known := suspects(error, spots, facts, is_in_optimizer=_is_in(traceback, "optim")):
            return known
    return []


def _describe(suspect: Suspect, error: DeviceError) -> Iterator[str | Finding]:
    finding = suspect.finding
    operand = f"`{' '.join(suspect.operand.split())}`" if suspect.operand else "The value at fault"
    if error.family in (Family.NUMPY, Family.LENGTHS):
        story = f"{operand} is on the device."
    else:
        created, blamed = _line_of(suspect.created or finding.at.span), _line_of(finding.at.span)
        story = f"{operand} is on the CPU; it comes from {created}"
        story += "." if blamed == created else f", by way of {blamed}."
    yield f"{story} {_REMEDIES[finding.safety].format(rule=finding.rule)}"
    yield finding


def _why_not(
    frame: Frame | None, spot: Spot | None, library: Frame | None, files: Sequence[SourceFile]
) -> str:
    if library:
        return "the tensors met inside the library, where the analysis cannot see"
    if frame is None:
        return "the text shows no line of your own code"
    if spot is not None:
        return "the analysis proves no mismatch on that line"
    if matching.candidates(frame, files):
        return "no single line of the project matches that one, so the file may have changed"
    return "that file is not in the project (see --project)"


def _on_xla(
    traceback: Traceback, spots: Sequence[Spot], analysis: Analysis, *, is_device_error: bool
) -> Iterator[str | Finding]:
    paths = {spot.file.path for spot in spots}
    findings = half_ported(spots, analysis.facts(paths)) if spots else []
    if not is_device_error:
        where = f" at {_name(spots[-1])}" if spots else ""
        yield f"A program on XLA failed with {traceback.kind or 'an error'}{where}."
    if findings:
        listed = count(len(findings), "half-ported construct")
        yield f"The path to the failure has {listed}. A traceback cannot show which is the cause."
        yield from findings
        if repaired := sum(finding.safety is Safety.SAFE for finding in findings):
            yield f"`placefix fix` repairs {repaired}."
    elif not is_device_error:
        missing = "no half-ported construct on that path" if spots else "no frame in this project"
        yield f"placefix cannot tell why: it finds {missing}."
        yield "`placefix verify` finds mismatches in the CUDA version, but does not simulate XLA."
