"""Renders the changes to one file. Those to the same call, header or block go together."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import libcst as cst

from placefix.model import changes as kinds
from placefix.model.changes import Change, Edit
from placefix.rewrite import clauses, expressions, imports
from placefix.rewrite.calls import edit_call
from placefix.rewrite.dictionaries import remove_entries
from placefix.rewrite.document import Document
from placefix.rewrite.parameters import edit_header
from placefix.rewrite.piece import Piece, Refusal, assemble
from placefix.rewrite.statements import BlockEdit
from placefix.source.file import SourceFile, Span


def render(file: SourceFile, tree: ast.Module, changes: Iterable[Change]) -> list[Edit]:
    """Return edits in order, none touching another, or raise `Refusal`."""
    return render_in(Document(file, tree), changes)


def render_in(document: Document, changes: Iterable[Change]) -> list[Edit]:
    """The same, for a caller that renders many fixes to one file and so keeps its document."""
    try:
        return assemble(_Batch(document, list(dict.fromkeys(changes))).pieces())
    except RecursionError:
        raise Refusal("the code is nested too deeply") from None
    except cst.ParserSyntaxError:
        raise Refusal("the new code is not valid Python") from None


class _Batch:
    def __init__(self, document: Document, changes: Sequence[Change]) -> None:
        self.document, self.changes = document, changes
        self.calls: dict[Span, list[kinds.AddKeyword | kinds.RemoveArgument]] = defaultdict(list)
        self.headers: dict[Span, list[kinds.AddParameter | kinds.RemoveParameter]] = defaultdict(
            list
        )
        self.entries: dict[Span, list[kinds.RemoveEntry]] = defaultdict(list)
        self.blocks: dict[ast.stmt, BlockEdit] = {}
        self.names_added: dict[imports.Import, list[str]] = defaultdict(list)
        self.names_removed: dict[imports.Import, list[int]] = defaultdict(list)

    def pieces(self) -> Iterator[Piece]:
        document = self.document
        for change in [*self._place_imports(), *self._place_definitions(), *self.changes]:
            yield from self._route(change)
        for call in self.calls.values():
            yield from edit_call(document, call)
        for header in self.headers.values():
            yield from edit_header(document, header)
        for entries in self.entries.values():
            yield from remove_entries(document, entries)
        for statement in {**self.names_added, **self.names_removed}:
            removed, added = self.names_removed[statement], self.names_added[statement]
            if len(removed) == len(statement.names) and not added:
                self._replace(statement, None)
            else:
                yield from imports.edit_names(document, statement, removed, added)
        for block in self.blocks.values():
            yield from block.pieces()

    def _route(self, change: Change) -> list[Piece]:
        """Render a change that stands alone, or file it with those that it goes with."""
        document = self.document
        match change:
            case kinds.Append(node=node):
                return expressions.surround(document, node, node, "", change.suffix)
            case kinds.Wrap(node=node):
                return expressions.surround(document, node, node, change.before, change.after)
            case kinds.ReplaceAround(outer=outer, inner=inner):
                return expressions.surround(document, outer, inner, change.before, change.after)
            case kinds.Replace(node=ast.expr() as node):
                return expressions.replace(document, node, change.code)
            case kinds.Replace(node=ast.stmt() as statement):
                self._replace(statement, change.code.strip("\n"))
            case kinds.DeleteStatement():
                self._delete(change)
                if change.moves_down:
                    block, index = self._block(change.statement)
                    block.moved[index] = index + change.moves_down
            case kinds.InsertStatement():
                block, index = self._block(change.neighbour)
                block.insert(index, change.side, change.code)
            case kinds.AddKeyword() | kinds.RemoveArgument():
                self.calls[document.file.span(change.call)].append(change)
            case kinds.AddParameter() | kinds.RemoveParameter():
                self.headers[document.file.span(change.function)].append(change)
            case kinds.RemoveEntry():
                self.entries[document.file.span(change.dictionary)].append(change)
            case kinds.RemoveDecorator():
                return [clauses.remove_decorator(document, change.decorator)]
            case kinds.KeepBranch(statement=statement):
                if (
                    change.branch == "body"
                    or statement.orelse
                    or clauses.is_elif(document, statement)
                ):
                    return list(clauses.keep_branch(document, change, self.changes))
                self._delete(change)
            case kinds.RemoveClause():
                return list(clauses.remove_clause(document, change.statement))
            case kinds.RemoveImport(statement=statement):
                self.names_removed[statement].append(statement.names.index(change.alias))
            case _:
                assert isinstance(change, kinds.AddImport | kinds.AddDefinition), change
        return []

    def _block(self, statement: ast.stmt) -> tuple[BlockEdit, int]:
        block, index = self.document.block(statement)
        return self.blocks.setdefault(block.statements[0], BlockEdit(self.document, block)), index

    def _replace(self, statement: ast.stmt, code: str | None) -> None:
        block, index = self._block(statement)
        if block.replaced.setdefault(index, code) != code:
            raise Refusal("two of its edits overlap")

    def _delete(self, change: kinds.DeleteStatement | kinds.KeepBranch) -> None:
        self._replace(change.statement, None)
        if change.with_comments:
            block, index = self._block(change.statement)
            block.with_comments.add(index)

    def _top_level_index(self, line: int) -> int:
        body = self.document.tree.body
        return next(n for n, node in enumerate(body) if line <= (node.end_lineno or line))

    def _place_imports(self) -> Iterator[kinds.InsertStatement]:
        document, body = self.document, self.document.tree.body
        wanted = [change for change in self.changes if isinstance(change, kinds.AddImport)]
        if not wanted:
            return
        deleted = {c.statement for c in self.changes if type(c) is kinds.DeleteStatement}
        nodes = [node for change in self.changes for node in change.nodes if node not in deleted]
        imports.check_not_hidden(document, wanted, nodes)
        touched = (self._top_level_index(node.lineno) for node in nodes)
        uses = (index for index in touched if not isinstance(body[index], imports.Import))
        first_use, new = min(uses, default=len(body)), []
        for change in wanted:
            if imports.is_imported(document, change, first_use, {one.lineno for one in deleted}):
                continue
            if change.name and (line := imports.statement_to_extend(document, change, first_use)):
                self.names_added[line].append(change.name)
            else:
                new.append(change)
        if new:
            yield from imports.place_imports(document, new, first_use)

    def _place_definitions(self) -> Iterator[kinds.InsertStatement]:
        earliest: dict[str, kinds.AddDefinition] = {}
        wanted = [change for change in self.changes if isinstance(change, kinds.AddDefinition)]
        for change in sorted(wanted, key=lambda change: change.first_use.lineno):
            earliest.setdefault(change.code, change)
        for change in earliest.values():
            use = self._top_level_index(change.first_use.lineno)
            yield from imports.place_definition(self.document, change, use, earliest)
