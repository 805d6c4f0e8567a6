"""Rewrites a program with other names and other spellings of its arithmetic, on the same lines."""

import ast
import math

import torch

# Those that a rule might be tempted to read something into.
NAMES = ["bias", "debias", "weight", "scale", "loss", "mask", "attention", "nan", "numpy", "exp_avg", "grad", "norm"]


class Renamer(ast.NodeTransformer):
    """Renames the program's variables, its classes, and the parameters and modules that those hold."""

    def __init__(self, tree, chance):
        nodes = list(ast.walk(tree))
        stored = [node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store)]
        arguments = {node.arg for node in nodes if isinstance(node, ast.arg | ast.keyword)}
        own = {node.id for node in stored if isinstance(node, ast.Name)} - arguments
        own |= {node.name for node in nodes if isinstance(node, ast.ClassDef)}
        attributes = {node.attr for node in stored if isinstance(node, ast.Attribute) and is_self(node.value)}
        # One that is also reached another way may be torch's.
        attributes -= {node.attr for node in nodes if isinstance(node, ast.Attribute) and not is_self(node.value)}
        attributes -= {node.value for node in nodes if isinstance(node, ast.Constant)}
        self.names = {name: f"{chance.choice(NAMES)}_{number}" for number, name in enumerate(sorted(own))}
        self.attributes = {name: f"{chance.choice(NAMES)}_{number}" for number, name in enumerate(sorted(attributes))}

    def visit_Name(self, node):
        node.id = self.names.get(node.id, node.id)
        return node

    def visit_ClassDef(self, node):
        node.name = self.names[node.name]
        return self.generic_visit(node)

    def visit_Global(self, node):
        node.names = [self.names.get(name, name) for name in node.names]
        return node

    def visit_Attribute(self, node):
        node.attr = self.attributes.get(node.attr, node.attr) if is_self(node.value) else node.attr
        return self.generic_visit(node)

    def visit_Call(self, node):
        """The layers of a Sequential have numbers for names, and get words."""
        self.generic_visit(node)
        if ast.unparse(node.func) in ("nn.Sequential", "torch.nn.Sequential"):
            return call("named_layers", node, node.args)
        return node


def is_self(node):
    return isinstance(node, ast.Name) and node.id == "self"


def call(function, place, arguments):
    helper = ast.parse(f"__import__('respelling').{function}", mode="eval").body
    for node in ast.walk(helper):
        ast.copy_location(node, place)
    return ast.copy_location(ast.Call(helper, list(arguments), []), place)


def named_layers(*layers):
    sequence = torch.nn.Sequential()
    for number, layer in enumerate(layers):
        sequence.add_module(f"{NAMES[number % len(NAMES)]}_{number}", layer)
    return sequence


def is_floating(x):
    return isinstance(x, torch.Tensor) and x.is_floating_point()


def is_factor(x):
    return isinstance(x, int | float) and x != 0 and math.isfinite(x)


# The operands are bound once, as x and y. What is no floating tensor keeps its spelling.
SPELLINGS = {
    ast.Mult: ["x / (1 / y) if R.is_floating(x) and R.is_factor(y) else x * y", "y * x"],
    ast.Div: ["x * (1 / y) if R.is_floating(x) and R.is_factor(y) else x / y"],
    ast.Add: ["x - (-y) if R.is_floating(x) and (R.is_floating(y) or R.is_factor(y)) else x + y"],
    ast.Sub: ["x + (-y) if R.is_floating(x) and (R.is_floating(y) or R.is_factor(y)) else x - y"],
    "log": ["x.log2() * 0.6931471805599453", "x.log10() * 2.302585092994046"],
    "exp": ["2.718281828459045 ** x"],
    "square": ["x ** 2"],
    "sqrt": ["x ** 0.5"],
}


class Respeller(ast.NodeTransformer):
    def __init__(self, chance):
        self.chance = chance

    def visit_BinOp(self, node):
        self.generic_visit(node)
        return self.spelt(node, type(node.op), [node.left, node.right])

    def visit_Call(self, node):
        self.generic_visit(node)
        if not isinstance(node.func, ast.Attribute) or node.keywords:
            return node
        operands = node.args if ast.unparse(node.func.value) == "torch" else [node.func.value, *node.args]
        return self.spelt(node, node.func.attr, operands) if len(operands) == 1 else node

    def spelt(self, node, kind, operands):
        if kind not in SPELLINGS or self.chance.random() < 0.25:
            return node
        names = ", ".join("xy"[: len(operands)])
        spelling = f"lambda {names}, R=__import__('respelling'): {self.chance.choice(SPELLINGS[kind])}"
        function = ast.parse(spelling, mode="eval").body
        for part in ast.walk(function):
            ast.copy_location(part, node)
        return ast.copy_location(ast.Call(function, operands, []), node)


def respelt(source, chance, arithmetic=True):
    tree = ast.parse(source)
    tree = Renamer(tree, chance).visit(tree)
    return ast.fix_missing_locations(Respeller(chance).visit(tree) if arithmetic else tree)
