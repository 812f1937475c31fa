"""The same changes made on the tree, which is what the text edits must amount to."""

import ast
import io
import tokenize
from collections import Counter

from placefix.model import changes as kinds


def candidates(file, tree):
    """A change of each kind for every node that can take one."""
    loose = {
        child
        for node in ast.walk(tree)
        if isinstance(node, ast.pattern | ast.JoinedStr)
        for child in ast.walk(node)
        if child is not node
    }
    for node in ast.walk(tree):
        if node in loose:
            continue
        if isinstance(node, ast.expr) and _is_value(node):
            yield kinds.Append(file, node, ".to(d)")
            yield kinds.Wrap(file, node, "On(", ", d)")
            yield kinds.Replace(file, node, "new or other")
        if isinstance(node, ast.Call):
            yield kinds.AddKeyword(file, node, "added", "d")
            for argument in filter(_is_value, node.args[:1]):
                if file.span(argument).end < file.span(node).end:
                    yield kinds.ReplaceAround(file, node, argument, "", "")
                    yield kinds.RemoveArgument(file, node, argument)
        if isinstance(node, ast.FunctionDef):
            yield kinds.AddParameter(file, node, "added", "None")
        if isinstance(node, ast.If):
            yield kinds.KeepBranch(file, node, "body")
            yield kinds.KeepBranch(file, node, "orelse")
        if isinstance(node, ast.stmt) and not file.code(node).startswith(("elif", '"', "'", 'r"')):
            yield kinds.InsertStatement(file, node, "before", "one()")
            yield kinds.InsertStatement(file, node, "after", "if two:\n    two()")
            yield kinds.Replace(file, node, "three()\nfour()")
            yield kinds.DeleteStatement(file, node)


def _is_value(node):
    is_read = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
    has_slice = isinstance(node, ast.Tuple) and any(isinstance(e, ast.Slice) for e in node.elts)
    return is_read and not has_slice and not isinstance(node, ast.Starred | ast.Slice)


class Oracle(ast.NodeTransformer):
    """Consumes the tree that the changes point into. At most one change has the same first node."""

    def __init__(self, changes):
        self.changes = {change.nodes[0]: change for change in changes}

    def visit(self, node):
        change = self.changes.get(node)
        inner = getattr(change, "inner", None) or getattr(change, "argument", None)
        index = node.args.index(inner) if inner else None
        filled = [name for name in ("body", "orelse", "finalbody") if getattr(node, name, None)]
        chained = (
            isinstance(node, ast.If)
            and node.orelse
            and node.orelse[0].col_offset == node.col_offset
        )
        self.generic_visit(node)
        for name in filled:
            if not (
                getattr(node, name)
                or isinstance(node, ast.Module)
                or (chained and name == "orelse")
            ):
                setattr(node, name, [ast.Pass()])
        match change:
            case kinds.Append():
                return ast.Call(ast.Attribute(node, "to", ast.Load()), [_expression("d")], [])
            case kinds.Wrap():
                return ast.Call(_expression("On"), [node, _expression("d")], [])
            case kinds.Replace(node=ast.expr()):
                return _expression(change.code)
            case kinds.Replace():
                return ast.parse(change.code).body
            case kinds.ReplaceAround():
                return node.args[index]
            case kinds.RemoveArgument():
                del node.args[index]
            case kinds.AddKeyword():
                end = len(node.keywords)
                while end and node.keywords[end - 1].arg is None:
                    end -= 1
                node.keywords.insert(end, ast.keyword("added", _expression("d")))
            case kinds.AddParameter() if node.args.vararg or node.args.kwonlyargs:
                node.args.kwonlyargs.append(ast.arg("added"))
                node.args.kw_defaults.append(ast.Constant(None))
            case kinds.AddParameter():
                node.args.args.append(ast.arg("added"))
                node.args.defaults.append(ast.Constant(None))
            case kinds.KeepBranch():
                return getattr(node, change.branch)
            case kinds.InsertStatement():
                new = ast.parse(change.code).body
                return [*new, node] if change.side == "before" else [node, *new]
            case kinds.DeleteStatement():
                return None
        return node


def _expression(code):
    return ast.parse(code, mode="eval").body


def comments_in(text):
    tokens = tokenize.generate_tokens(io.StringIO(text, newline=None).readline)
    return Counter(token.string for token in tokens if token.type == tokenize.COMMENT)
