"""Makes changes to a snippet by naming its nodes with their own code."""

import ast
from pathlib import Path

from placefix.model.changes import apply_edits
from placefix.rewrite.render import render
from placefix.source.file import Located, SourceFile


class Snippet:
    def __init__(self, text):
        self.file = SourceFile(Path("snippet.py"), text)
        self.tree = self.file.parse()

    def find(self, code, kind=Located):
        """The first and outermost node whose code is `code`, or starts so if that ends in `…`."""
        nodes = [node for node in ast.walk(self.tree) if isinstance(node, kind)]
        for node in sorted(nodes, key=lambda node: (node.lineno, node.col_offset)):
            text = self.file.code(node)
            if text == code or (code.endswith("…") and text.startswith(code[:-1])):
                return node
        raise LookupError(code)

    def expr(self, code):
        return self.find(code, ast.expr)

    def stmt(self, code):
        return self.find(code, ast.stmt)

    def after(self, *changes):
        result = apply_edits(self.file.text, render(self.file, self.tree, changes))
        ast.parse(result)
        return result
