"""Rewrite a program without changing what it does. Nothing here uses placefix's own analysis."""

import ast
import builtins
import io
import tokenize
from pathlib import Path

REMARKS = (
    "was numpy, then pandas",
    "needs cuda: .to(device), .cuda() and torch.jit.script",
    "import torch_xla; xm.mark_step() under __main__",
    "DataLoader(), loss.item() and GradScaler",
)
MISLEADING = ("device", "use_cuda", "rank", "scaler", "loader", "loss", "dtype", "fast", "x")
MIRRORED = {ast.Eq: ast.Eq, ast.NotEq: ast.NotEq, ast.Lt: ast.Gt, ast.Gt: ast.Lt}
MIRRORED |= {ast.LtE: ast.GtE, ast.GtE: ast.LtE}
OPPOSITE = {ast.IsNot: ast.Is, ast.NotIn: ast.In}


def restyled(program, styles=(), random=None):
    """The program in these styles. With none it is only reformatted, and loses its comments."""
    trees = {name: ast.parse(text) for name, text in program.items()}
    for style in styles:
        style(trees, random)
    texts = {name: ast.unparse(ast.fix_missing_locations(t)) + "\n" for name, t in trees.items()}
    if remarks in styles:
        return {name: _commented(text, random) for name, text in texts.items()}
    return texts


def _every(roots, kind):
    return [node for root in roots for node in ast.walk(root) if isinstance(node, kind)]


def _replace(tree, replacement_of):
    class Replacer(ast.NodeTransformer):
        def visit(self, node):
            return replacement_of(self.generic_visit(node)) or node

    Replacer().visit(tree)


def _rename(tree, names):
    for node in ast.walk(tree):
        match node:
            case ast.Name():
                node.id = names.get(node.id, node.id)
            case ast.arg():
                node.arg = names.get(node.arg, node.arg)
            case ast.Global() | ast.Nonlocal():
                node.names = [names.get(name, name) for name in node.names]


def _commented(text, random):
    lines = text.splitlines()
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        if token.type == tokenize.NEWLINE:
            lines[token.start[0] - 1] += f"  # {random.choice(REMARKS)}"
    return "\n".join(lines) + "\n"


def remarks(trees, random):
    """A docstring for each function, and a comment on each line."""
    for function in _every(trees.values(), ast.FunctionDef):
        if ast.get_docstring(function) is None:
            function.body.insert(0, ast.Expr(ast.Constant(random.choice(REMARKS))))


def _reached_by_name(trees):
    """The names that something other than a plain mention may depend on."""
    everything = trees.values()
    names = set(dir(builtins))
    for alias in _every(everything, ast.alias):
        names |= {alias.name.partition(".")[0], alias.asname}
    definitions = ast.FunctionDef | ast.ClassDef | ast.ExceptHandler | ast.MatchAs
    names |= {node.name for node in _every(everything, definitions)}
    for cls in _every(everything, ast.ClassDef):
        fields = (statement for statement in cls.body if not isinstance(statement, ast.FunctionDef))
        names |= {name.id for name in _every(fields, ast.Name)}
    if len(trees) > 1:
        names |= {node.attr for node in _every(everything, ast.Attribute)}
    given = {node.value for node in _every(everything, ast.Constant)}
    given |= {node.arg for node in _every(everything, ast.keyword)}
    return names | given & {node.arg for node in _every(everything, ast.arg)}


def variable_names(trees, random):
    """Each variable and parameter, `self` included, gets a name that suggests something else."""
    names = _every(trees.values(), ast.Name)
    if not {"globals", "locals", "eval", "exec"}.isdisjoint(name.id for name in names):
        return
    bound = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    bound |= {node.arg for node in _every(trees.values(), ast.arg)}
    free = sorted(name for name in bound - _reached_by_name(trees) if not name.startswith("__"))
    new = {name: f"{random.choice(MISLEADING)}_{number}_" for number, name in enumerate(free)}
    for tree in trees.values():
        _rename(tree, new)


def _not_star_imported(trees):
    imports = _every(trees.values(), ast.ImportFrom)
    starred = {node.module.rpartition(".")[2] for node in imports if node.names[0].name == "*"}
    return [tree for name, tree in trees.items() if Path(name).stem not in starred]


def _library_imports(tree):
    """The top-level imports from PyTorch and numpy whose names nothing else in the file binds."""
    bound = [(a.asname or a.name).partition(".")[0] for a in _every([tree], ast.alias)]
    bound += [node.arg for node in _every([tree], ast.arg)]
    bound += [name.id for name in _every([tree], ast.Name) if isinstance(name.ctx, ast.Store)]
    for statement in list(tree.body):
        match statement:
            case ast.Import([alias]):
                module = alias.name
            case ast.ImportFrom(str(module), [alias], 0) if alias.name != "*":
                pass
            case _:
                continue

        name = alias.asname or alias.name
        if module.partition(".")[0] in ("torch", "numpy") and bound.count(name) == 1:
            yield statement, name


def import_forms(trees, random):
    """`import torch as lib_torch`, `from torch import nn as lib_nn`, `import errno, math`."""
    for tree in _not_star_imported(trees):
        for statement, name in _library_imports(tree):
            _rename(tree, {name: f"lib_{name}"})
            [alias] = statement.names
            alias.asname = f"lib_{name}"
            if isinstance(statement, ast.Import) and "." in alias.name:
                module, _, alias.name = alias.name.rpartition(".")
                tree.body[tree.body.index(statement)] = ast.ImportFrom(module, [alias], 0)
        for statement in _every([tree], ast.Import):
            statement.names.insert(random.randrange(2), ast.alias("errno"))


def aliases(trees, random):
    """`torch.cuda.synchronize()` becomes `torch_cuda.synchronize()`, by import or by assignment."""
    for tree in _not_star_imported(trees):
        for statement, name in _library_imports(tree):
            if isinstance(statement, ast.Import):
                _alias_members(tree, statement, name, random)


def _alias_members(tree, statement, package, random):
    members = set()

    def shortened(node):
        match node:
            case ast.Attribute(ast.Name(name), member, ast.Load()) if name == package:
                members.add(member)
                return ast.Name(f"{package}_{member}", ast.Load())

    _replace(tree, shortened)
    module = statement.names[0].name
    forms = ("from {module} import {0} as {1}_{0}", "{1}_{0} = {1}.{0}")
    lines = [random.choice(forms).format(m, package, module=module) for m in sorted(members)]
    place = tree.body.index(statement) + 1
    tree.body[place:place] = ast.parse("\n".join(lines)).body


def _counters(tree):
    for loop in _every([tree], ast.For):
        match loop.target, loop.iter:
            case ast.Name(name), ast.Call(ast.Name("range")):
                yield name
            case ast.Tuple([ast.Name(name), _]), ast.Call(ast.Name("enumerate")):
                yield name


def comparisons(trees, random):
    """`i >= 1` for `i > 0`, `not a is b` for `a is not b`, and `0 == i % n` for `i % n == 0`."""
    counters = {name for tree in trees.values() for name in _counters(tree)}

    def equivalent(node):
        match node:
            case ast.Compare(ast.Name(name) as left, [ast.Gt()], [ast.Constant(int(limit))]) if (
                name in counters
            ):
                return ast.Compare(left, [ast.GtE()], [ast.Constant(limit + 1)])
            case ast.Compare(left, [ast.IsNot() | ast.NotIn() as operator], right):
                opposite = ast.Compare(left, [OPPOSITE[type(operator)]()], right)
                return ast.UnaryOp(ast.Not(), opposite)
            case ast.Compare(left, [operator], [ast.Constant() as right]) if (
                type(operator) in MIRRORED
            ):
                return ast.Compare(right, [MIRRORED[type(operator)]()], [left])

    for tree in trees.values():
        _replace(tree, equivalent)


def branch_order(trees, random):
    """`if a: x else: y` becomes `if not a: y else: x`."""
    for node in _every(trees.values(), ast.If | ast.IfExp):
        if node.orelse:
            node.test = ast.UnaryOp(ast.Not(), node.test)
            node.body, node.orelse = node.orelse, node.body


def unrelated_file(trees, random):
    trees["elsewhere.py"] = ast.parse("import torch_xla\nprint(torch_xla.__version__)")


STYLES = (remarks, variable_names, aliases, import_forms, comparisons, branch_order, unrelated_file)
