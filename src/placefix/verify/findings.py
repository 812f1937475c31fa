"""Turns what a run recorded into findings: one for each pair of an origin and a meeting place."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass

from placefix.model.finding import Finding, Label
from placefix.report.words import count
from placefix.simulate.protocol import Clash, Mismatch, Position, Source, Stray
from placefix.verify.sources import Sources, package_of

RULE, LIBRARY_RULE = "device-mismatch", "library-device-mismatch"
KEEPS_ON_HOST = (Source.DISCARDED, Source.CAST)

_SUBJECTS = {
    Source.CREATED: ("a tensor created on the {side}", "created on the {side} here"),
    Source.MOVED: ("a tensor moved to the {side}", "moved to the {side} here"),
    Source.DISCARDED: ("a tensor whose moved copy is thrown away", "leaves the tensor on the CPU"),
    Source.CAST: ("a tensor cast to a CPU type", "this type means the CPU"),
    Source.LOADED: ("a tensor loaded onto the {side}", "loaded onto the {side} here"),
    Source.OPTIMIZER: ("optimizer state restored on the CPU", "restored to where the weights are"),
    Source.BATCH: ("a batch left on the CPU", "yields batches on the CPU"),
    Source.MODULE: ("a `{name}` left on the CPU", "built on the CPU here and not moved"),
    Source.GENERATOR: ("a random generator", "made for another device here"),
}
_PREDICATES = {
    Clash.MIXED: ("meets a GPU tensor", "meets a GPU tensor here"),
    Clash.INDEXED: ("is indexed by a GPU tensor", "indexed by a GPU tensor here"),
    Clash.NUMPY: ("goes to numpy", "goes to numpy here"),
    Clash.HOST_ONLY: (
        "goes to `{operation}`, which needs it on the CPU,",
        "needed on the CPU here",
    ),
    Clash.GENERATOR: ("is asked for numbers on another device", "draws from it here"),
    Clash.WORKER: ("cannot exist in a forked worker process,", "runs in a worker process"),
}
_HELP = {
    Clash.NUMPY: "call `.cpu()` on the tensor before it goes to numpy",
    Clash.HOST_ONLY: "pass a copy that is on the CPU",
    Clash.GENERATOR: "give `torch.Generator` the device of the tensors that it fills",
    Clash.WORKER: "keep samples on the CPU, and move each batch after the loader yields it",
    Source.CREATED: "create it on the device of the tensors that it meets",
    Source.MOVED: "leave it on the GPU, or move what it meets to the CPU too",
    Source.DISCARDED: "keep the result: a tensor is not moved in place",
    Source.CAST: "cast with a dtype such as `torch.long`, and move the tensor to the device",
    Source.LOADED: "move it to the device after loading, or pass `map_location`",
    Source.OPTIMIZER: "move the model to the device before restoring the optimizer",
    Source.BATCH: "move the batch to the device",
    Source.MODULE: "move the module to the device, or register it in a module that is moved",
}


@dataclass(frozen=True)
class Distinct:
    """The mismatches that one finding stands for, the first one first."""

    mismatches: tuple[Mismatch, ...]
    times: int


def distinct(counts: Mapping[Mismatch, int]) -> list[Distinct]:
    groups: defaultdict[Hashable, list[Mismatch]] = defaultdict(list)
    for mismatch in counts:
        origin, meeting = origin_of(mismatch), meeting_of(mismatch)
        # Every layer of a module that was not moved fails, for one reason.
        is_module = mismatch.strays[0].source is Source.MODULE
        groups[origin[:2], None if is_module else meeting[:2]].append(mismatch)
    return [Distinct(tuple(group), _times(group, counts)) for group in groups.values()]


def _times(group: list[Mismatch], counts: Mapping[Mismatch, int]) -> int:
    """How often the first meeting place was reached; one visit may fail in several ways."""
    visits: Counter[Hashable] = Counter()
    for mismatch in group:
        if meeting_of(mismatch) == meeting_of(group[0]):
            visits[origin_of(mismatch), mismatch.operation, mismatch.library] += counts[mismatch]
    return max(visits.values())


def meeting_of(mismatch: Mismatch) -> Position:
    return next(filter(None, (*mismatch.calls, mismatch.library)), Position("<unknown>", 1))


def culprit_of(mismatch: Mismatch) -> Stray:
    """A line that keeps a tensor on the host is more at fault than the one that made it."""
    keeping = (stray for stray in mismatch.strays if stray.source in KEEPS_ON_HOST and stray.calls)
    return next(keeping, mismatch.strays[0])


def origin_of(mismatch: Mismatch) -> Position:
    stray = culprit_of(mismatch)
    # When a trainer runs the loop, the user's part is the loader.
    loader = stray.holder if stray.source is Source.BATCH and stray.library else None
    return next(filter(None, (loader, *stray.calls, stray.library)), meeting_of(mismatch))


def finding_for(group: Distinct, sources: Sources) -> Finding:
    mismatch = group.mismatches[0]
    stray, meeting = culprit_of(mismatch), meeting_of(mismatch)
    side = "CPU" if mismatch.clash in (Clash.MIXED, Clash.INDEXED) else "GPU"
    words = {"side": side, "name": stray.name, "operation": mismatch.operation}
    subject, made = (text.format(**words) for text in _SUBJECTS[stray.source])
    predicate, met = (text.format(**words) for text in _PREDICATES[mismatch.clash])
    where = f"at {sources.name(meeting)}"
    if stray.source is Source.BATCH and stray.holder and stray.holder != origin_of(mismatch):
        subject = f"a CPU batch from the loader of {sources.name(stray.holder)}"
    if mismatch.library and mismatch.clash is not Clash.NUMPY:
        where += f", inside {package_of(mismatch.library.path)}"
        met = f"{met.removesuffix(' here')} inside this call"
    message = f"{subject} {predicate} {where} ({count(group.times, 'time')})"
    advice = _HELP.get(mismatch.clash) or _HELP[stray.source]
    if mismatch.library_at_fault and mismatch.library:
        library = package_of((stray.library or mismatch.library).path)
        message = f"the fault lies in {library}: {message}"
        made = f"{library} makes it inside this call"
        advice = f"your code did not supply this tensor; look for a device option in {library}"
    at, related = sources.span(origin_of(mismatch)), sources.span(meeting)
    return Finding(
        message,
        Label(at, made),
        advice,
        Label(related, met),
        rule=LIBRARY_RULE if mismatch.library_at_fault else RULE,
        is_observed=True,
        note="; ".join(_notes(mismatch, sources)),
    )


def _notes(mismatch: Mismatch, sources: Sources) -> Iterator[str]:
    stray, origin = culprit_of(mismatch), origin_of(mismatch)
    others = [other for other in mismatch.strays if other is not stray]
    if stray.holder and stray.source is Source.MODULE:
        yield f"made at {sources.name(stray.holder)}"
    elif stray.holder and stray.name:
        yield f"held by the `{stray.name}` of {sources.name(stray.holder)}, which is not moved"
    if callers := _callers(mismatch):
        yield f"reached from {', '.join(map(sources.name, callers))}"
    if stray.library and stray.source is not Source.BATCH:
        yield f"made at {sources.name(stray.library)}"
    if mismatch.library and mismatch.clash is not Clash.NUMPY:
        yield f"they meet at {sources.name(mismatch.library)}"
    joined = [other.calls[0] for other in others if other.calls and other.calls[0] != origin]
    if joined and stray.source is not Source.BATCH:
        names = dict.fromkeys(map(sources.name, joined))
        relation = "it comes" if stray.source in KEEPS_ON_HOST else "computed with CPU tensors"
        yield f"{relation} from {', '.join(names)}"


def _callers(mismatch: Mismatch) -> list[Position]:
    """The calls between the origin and the function where it meets the device."""
    shared = {call[:2] for call in mismatch.calls}
    return [call for call in culprit_of(mismatch).calls[1:] if call[:2] not in shared]
