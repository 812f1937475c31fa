"""What the placement rules read."""

from __future__ import annotations

import ast
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from functools import cached_property
from itertools import accumulate, filterfalse

from placefix.interpreter.clues import ANY_NAME, Clue, Deed, ProjectClues, ways_to_pass_a_number
from placefix.interpreter.contexts import Context, Snapshot
from placefix.interpreter.definitions import Function, Namespace
from placefix.interpreter.objects import Attribute, Instance
from placefix.interpreter.observations import Contact, Meeting, PlainMove
from placefix.interpreter.origins import Argument, Assigned, Origin, history_of, origins_of
from placefix.interpreter.places import Place, is_chosen
from placefix.interpreter.results import Interpretation
from placefix.interpreter.values import Branch, Insertion, Other, Value
from placefix.placement.causes import Cause, Mismatch, diagnose
from placefix.placement.consequences import without_consequences
from placefix.semantic.caching import remembered
from placefix.semantic.model import SemanticModel
from placefix.semantic.modules import Address, SourceModule
from placefix.semantic.nodes import method_of
from placefix.semantic.project import Project
from placefix.semantic.search import reachable
from placefix.source.file import SourceFile

_MOST_ALIKE = 4


class PlacementFacts:
    def __init__(
        self, interpretation: Interpretation, project: Project, clues: ProjectClues
    ) -> None:
        self.interpretation, self.project, self._clues = interpretation, project, clues
        self.meetings = interpretation.meetings
        self.host_reads = interpretation.host_reads
        self.late_moves = interpretation.late_moves
        self._observations = interpretation.everything.values()
        self._cache: dict[Hashable, object] = {}

    @cached_property
    def mismatches(self) -> list[Mismatch]:
        meetings = filterfalse(self._may_move_it, self.meetings)
        found = filter(None, (diagnose(one, self.downstream) for one in meetings))
        return without_consequences(list(filterfalse(self._may_be_moved_with_its_owner, found)))

    @cached_property
    def mismatches_at(self) -> dict[ast.expr, list[Mismatch]]:
        found = defaultdict(list)
        for mismatch in self.mismatches:
            found[mismatch.culprit.node].append(mismatch)
        return found

    @cached_property
    def insertions_at(self) -> dict[ast.expr, list[Insertion]]:
        """What each expression puts into a container, in all its calls."""
        found = defaultdict(list)
        for insertion in (one for seen in self._observations for one in seen.insertions):
            found[insertion.node].append(insertion)
        return found

    @cached_property
    def read_on_host(self) -> set[ast.expr]:
        return {read.node for read in self.host_reads}

    def syntax_of(self, file: SourceFile) -> SemanticModel:
        module = self.project.module(file.path)
        assert module is not None
        return module.model

    def uses_of(self, culprit: Origin) -> list[Meeting]:
        """Where one and the same culprit goes wrong."""
        return [one.meeting for one in self.mismatches_at[culprit.node] if one.culprit is culprit]

    def caused_by(self, cause: Cause) -> Iterator[Mismatch]:
        """Of the calls that go wrong along the very same lines, the first few stand for all."""
        counts: Counter[Hashable] = Counter()
        for mismatch in (one for one in self.mismatches if one.cause is cause):
            counts[route := mismatch.route] += 1
            if counts[route] <= _MOST_ALIKE:
                yield mismatch

    def downstream(self, origin: Origin) -> Iterator[Origin]:
        """The origin, and all the points that its value goes on to pass, in any run."""
        return reachable([origin], lambda one: self._uses.get(one, ()))

    def downstream_until(self, origin: Origin, meeting: Meeting) -> Iterator[Origin]:
        """The same without the result of the meeting, which any repair puts on the device."""

        def is_result(use: Origin) -> bool:
            return type(use) is Assigned and use.snapshot.statement is meeting.snapshot.statement

        return reachable([origin], lambda one: filterfalse(is_result, self._uses.get(one, ())))

    def may_need_host(self, origin: Origin) -> bool:
        """Whether it goes to unseen code, other than where the device is known to be wanted."""
        return origin.usage.needs_host or not origin.usage.escapes <= self._on_device

    def origins_at(self, node: ast.expr) -> list[Origin]:
        return self._origins_by_node.get(node, [])

    @remembered
    def meetings_of(self, origin: Origin) -> list[Snapshot]:
        """The points at which its value meets a device."""
        return [one for use in self.downstream(origin) for one in self._meetings.get(use, ())]

    def calls_on(self, receiver: Value) -> list[Context]:
        """Those of its methods that move something, in the order of their first moves."""
        return [call for call in self._moves if call.receiver is receiver]

    def moves_of(self, call: Context) -> list[PlainMove]:
        """Its own, without those of its callees."""
        return self._moves.get(call, [])

    def on_a_device(self, branch: Branch) -> Branch:
        """Without each `if use_cuda:`. Where `if gpu is not None:` fails, a GPU may be in use."""
        return tuple(block for block in branch if block not in self._under_a_flag)

    def every_context_of(self, origin: Origin) -> list[Origin]:
        """The same point in the source, as every run that reached it saw it."""
        return self.contexts_at(origin.node, type(origin), are_real=False) or [origin]

    @remembered
    def contexts_at(self, node: ast.expr, kind: type[Origin], *, are_real: bool) -> list[Origin]:
        """With `are_real`, without the runs on unknown arguments that real calls have replaced."""
        replaced = self.interpretation.has_known_callers if are_real else ()
        alike = (one for one in self.origins_at(node) if type(one) is kind)
        return [one for one in alike if one.snapshot.run.entry not in replaced]

    def contexts_of(self, origin: Origin) -> list[Origin]:
        """Itself, and the same point in every real call."""
        real = self.contexts_at(origin.node, type(origin), are_real=True)
        return real if origin in real else [origin, *real]

    def for_any_caller(self, culprit: Origin) -> Iterator[Mismatch]:
        """Where it goes wrong in its own function, as the run on unknown arguments saw that."""
        for origin in self.every_context_of(culprit):
            run = origin.snapshot.run
            if origin.context.caller is None and run is not culprit.snapshot.run:
                seen = self.interpretation.everything[run.module]
                own = (one for one in seen.meetings if one.snapshot.context is origin.context)
                found = filter(None, (diagnose(one, self.downstream) for one in own))
                yield from (one for one in found if one.culprit is origin)

    def may_be_no_tensor(self, mismatch: Mismatch) -> bool:
        """Whether no use of this part of a batch shows it to be a tensor."""
        uses, parts = self.mismatches_at[mismatch.culprit.node], mismatch.parts
        return all(use.may_be_no_tensor for use in (mismatch, *uses) if use.parts == parts)

    def may_be_moved_unseen(self, mismatch: Mismatch) -> bool:
        """Whether it only goes to an unknown model, which may be one that moves its own inputs."""
        is_unseen = mismatch.meeting.other_node is None and self.may_be_no_tensor(mismatch)
        return is_unseen and self.has_clue(Clue(Deed.MOVES_ITS_INPUTS, "forward"))

    def may_serve_the_host(self, call: Context, stray: Place) -> bool:
        """Whether another call of the function, which cannot be followed, may work there."""
        function = call.function
        if function is None or isinstance(function.node, ast.Lambda):
            return False
        passed = (one.context for one in history_of(stray) if isinstance(one, Argument))
        is_shared = any(one is call.caller and one.module is not call.module for one in passed)
        if is_shared and not function.moves_things:
            return True  # a helper from another file, which works wherever its argument is
        own = [one for one in history_of(stray) if one.context is call]
        every = [other for one in own for other in self.every_context_of(one)]
        if any(self._meets_a_device(one) for one in every if not one.context.caller):
            return False  # whatever it is given
        idle = (one for one in every if one.context.caller and not self._meets_a_device(one))
        is_lost = any(one.usage.escapes for one in idle)
        return is_lost or function.module.source.is_handed_on(function.node)

    def is_unconvertible(self, node: ast.expr) -> bool:
        """Whether some call has a number or an array there, or needs a device tensor."""
        return node in self._unconvertible

    def is_unconvertible_for_any_caller(self, function: Function, node: ast.expr) -> bool:
        """The same, as the run on unknown arguments saw it."""
        seen = self.interpretation.everything.get(function.module)
        return seen is not None and (function, node) in seen.unconvertible

    def may_lack_a_device(self, snapshot: Snapshot, node: ast.expr, place: Place) -> bool:
        """Whether another call of the function can make `node` a number, an array or None."""
        function, caller = snapshot.function, snapshot.context.caller
        given = [o for o in history_of(place) if isinstance(o, Argument) and o.context is caller]
        if function is None or not given:
            return False
        is_known = function in self.interpretation.has_known_callers
        if not snapshot.run.is_program and (not is_known or function.name.endswith("__")):
            return True
        name = node.id if isinstance(node, ast.Name) else ""
        is_guarded = snapshot.branch != given[0].snapshot.branch
        others = self._given_instead[function.address, name]
        return bool(others - {Other.NONE} if is_guarded else others)

    def may_be_given_a_number(self, function: Function, parameter: str) -> bool:
        """By a call of it, or by one of an unknown function that has its name."""
        is_direct = not self._given_instead[function.address, parameter] <= {Other.NONE}
        return is_direct or any(map(self.has_clue, ways_to_pass_a_number(function, parameter)))

    def may_be_set_to_a_number(self, attribute: str) -> bool:
        return self.has_clue_about(Deed.STORES_A_NUMBER, attribute)

    def may_be_read_on_host(self, attribute: str) -> bool:
        """Through a layer that the analysis cannot tell, such as each of `model.modules()`."""
        names = (attribute, ANY_NAME)
        return any(self.has_clue(Clue(Deed.NEEDS_RESULT_ON_HOST, f".{one}")) for one in names)

    def is_named(self, module: Namespace) -> bool:
        return module.path in self.project.files

    def is_name_shared(self, function: Function) -> bool:
        """Whether something else has its name, and so may be called in its place."""
        name, project = function.name, self.project
        modules = filter(None, (project.module(file.path) for file in project.files_with(name)))
        count = SourceModule.count_methods if function.owner else SourceModule.count_definitions
        return any(total > 1 for total in accumulate(count(module, name) for module in modules))

    def has_clue(self, clue: Clue) -> bool:
        return self._clues.include(clue) or any(clue in seen.clues for seen in self._observations)

    def has_clue_about(self, deed: Deed, name: str) -> bool:
        """By that name, or by a computed one that may be it."""
        return any(self.has_clue(Clue(deed, one)) for one in (name, ANY_NAME))

    def _may_move_it(self, meeting: Meeting) -> bool:
        """Whether it is a call of an unknown layer's method, and one of that name moves inputs."""
        name = method_of(meeting.node) if meeting.other_node is None else ""
        is_a_method = name not in ("", "forward") and meeting.contact is not Contact.WEIGHTS
        return is_a_method and self.has_clue(Clue(Deed.MOVES_ITS_INPUTS, name))

    def _may_be_moved_with_its_owner(self, mismatch: Mismatch) -> bool:
        """Whether a plain object keeps it, which may be one whose tensors a loop moves."""
        history = history_of(mismatch.meeting.stray.place) if mismatch.is_from_a_summary else []
        is_kept = any(type(one) is Attribute and type(one.owner) is Instance for one in history)
        return is_kept and self.has_clue(Clue(Deed.MOVES_ATTRIBUTES))

    def _meets_a_device(self, origin: Origin) -> bool:
        return not self._on_a_chosen_device.isdisjoint(self.downstream(origin))

    @cached_property
    def _on_a_chosen_device(self) -> set[Origin]:
        met = (one for seen in self._observations for one in seen.meetings if is_chosen(one.place))
        return {origin for meeting in met for origin in origins_of(meeting.stray.place)}

    @cached_property
    def _given_instead(self) -> dict[tuple[Address, str], set[Other | None]]:
        """What else than a tensor each parameter of each function is given."""
        found = defaultdict(set)
        for one in (one for seen in self._observations for one in seen.non_tensor_arguments):
            found[one.function.address, one.parameter].add(one.kind)
        return found

    @cached_property
    def _on_device(self) -> set[ast.stmt]:
        return {statement for seen in self._observations for statement in seen.on_device}

    @cached_property
    def _under_a_flag(self) -> set[int]:
        guards = (pair for seen in self._observations for pair in seen.device_branches.items())
        flags = ast.Name | ast.Attribute | ast.Subscript | ast.Call
        return {block for block, guard in guards if guard and isinstance(guard.node, flags)}

    @cached_property
    def _meetings(self) -> dict[Origin, list[Snapshot]]:
        found = defaultdict(list)
        for meeting in self.meetings:
            for origin in origins_of(meeting.stray.place):
                found[origin].append(meeting.snapshot)
        return found

    @cached_property
    def _moves(self) -> dict[Context, list[PlainMove]]:
        found = defaultdict(list)
        for move in (move for seen in self._observations for move in seen.moves):
            found[move.snapshot.context].append(move)
        return found

    @cached_property
    def _uses(self) -> dict[Origin, list[Origin]]:
        found = defaultdict(list)
        for origin in (origin for seen in self._observations for origin in seen.origins):
            for source in origin.sources:
                found[source].append(origin)
        return found

    @cached_property
    def _origins_by_node(self) -> dict[ast.expr, list[Origin]]:
        found = defaultdict(list)
        for origin in (origin for seen in self._observations for origin in seen.origins):
            found[origin.node].append(origin)
        return found

    @cached_property
    def _unconvertible(self) -> set[ast.expr]:
        reads = (read for seen in self._observations for read in seen.unconvertible)
        return {node for entry, node in reads if entry not in self.interpretation.has_known_callers}
