"""Cut a program down while it keeps a property."""

import ast
from functools import cache

# Without these calls a program prints a device, an address or uninitialised memory.
STEADYING = {"tolist", "item", "fill_", "initial_seed"}


def shrink(source, holds):
    """A program for which `holds` is true, and for which no single further cut keeps it so."""
    holds, tree = cache(holds), ast.parse(source)
    while _cut(tree, tree, holds):
        pass
    return _text(tree)


def _text(tree):
    return ast.unparse(tree) + "\n"


def _cut(node, tree, holds):
    """Make every cut below `node` that keeps the property, and say whether there was one."""
    changed = False
    for field, value in ast.iter_fields(node):
        # Backwards, since a statement can go only once the later ones that need it have gone.
        for index in reversed(range(len(value))) if isinstance(value, list) else [None]:
            current = getattr(node, field)
            child = current if index is None else current[index]
            if not isinstance(child, ast.AST):
                continue
            for parts in _replacements(child):
                if index is None:
                    setattr(node, field, parts[0])
                else:
                    block = [*current[:index], *parts, *current[index + 1 :]]
                    setattr(node, field, block or ([ast.Pass()] if field == "body" else []))
                if holds(_text(tree)):
                    changed = True
                    break
            else:
                setattr(node, field, current)
                changed |= _cut(child, tree, holds)
    return changed


def _replacements(node):
    match node:
        case ast.Pass():
            return []
        case ast.If() | ast.For() | ast.With() | ast.Try():
            return [[], node.body, *([node.orelse] if getattr(node, "orelse", None) else [])]
        case ast.stmt():
            return [[]]
        case ast.BinOp(left, _, right) | ast.IfExp(_, left, right):
            return [[left], [right]]
        case ast.Call(ast.Name("print"), [argument]):
            return [[argument]]
        case ast.Call(ast.Attribute(receiver, method)) if method not in STEADYING:
            return [[receiver]]
    return []
