"""Small rules that need no analysis, and a project that hands them bare trees."""

import ast

from placefix.analysis import Analysis
from placefix.engine.session import Session
from placefix.interpreter.trace import Trace
from placefix.model.changes import Replace
from placefix.model.finding import Finding, Fix, Label, Safety
from placefix.rule import Category, Rule
from placefix.source.file import SourceFile


class Trees(Analysis):
    """Its facts are pairs of a file and a tree."""

    def __init__(self, files):
        super().__init__(files, read=lambda path: None)

    def trace_at(self, statements):
        return Trace()

    def facts(self, paths=None):
        return [(self.files[path], self.files[path].parse()) for path in paths]


def project_of(folder, **texts):
    return Trees(SourceFile(folder / f"{name}.py", text) for name, text in texts.items())


def run(project, *stages, named=None, unsafe=False, reports=()):
    paths = [path for path in project.files if named is None or path.stem in named]
    return Session(project, paths, unsafe).run(stages, reports)


def texts(outcome):
    return {change.path.stem: change.after.text for change in outcome.changes}


def rule_for(code, changes, name="toy", safety=Safety.SAFE):
    """Flags each expression that reads `code`; `changes(file, node)` is the fix."""

    def check(facts):
        for file, tree in facts:
            for node in ast.walk(tree):
                if isinstance(node, ast.expr) and file.code(node) == code:
                    fix = Fix(tuple(changes(file, node)), safety)
                    yield Finding(f"found {code}", Label(file.span(node), "here"), "help", fix=fix)

    return Rule(name, Category.PLACEMENT, "A toy.", check)


def renaming(old, new, name="toy", safety=Safety.SAFE):
    return rule_for(old, lambda file, node: [Replace(file, node, new)], name, safety)
