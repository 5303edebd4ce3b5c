"""R's arithmetic, as in ``log(dose.mg + 1)`` or ``I(x^2)``, parsed into a tree. Nothing is run as code."""

import ast
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from robfit.design.columns import Reading, column_for
from robfit.design.excerpts import excerpt
from robfit.errors import RobfitError

_TOKEN = re.compile(
    r"""(?P<quoted>`(?:\\.|[^`\\])+`)
      | (?P<text>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')
      | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?(?![\w.]))
      | (?P<name>(?:[a-z]+::)?[\w.]+)
      | (?P<sign>%[\w/*]*%|\*\*|//|[<>=!]=|&&|\|\||\S)""",
    re.VERBOSE | re.DOTALL,
)
# Python's `and`, `or` and `not` bind as R's signs do.
_SIGNS = {":": "@", "^": "**", "&": "and", "|": "or", "!": "not", "%%": "%", "%/%": "//", "%in%": "in", "−": "-"}
_SHARED_SIGNS = {*"+-*/%<>=,()[]", "**", "//", "<=", ">=", "==", "!="}
_TRUTH = {"TRUE": True, "FALSE": False, "True": True, "False": False}
_CONSTANTS = {"T": True, "F": False, "pi": math.pi, "np.pi": math.pi, "Inf": math.inf, "NULL": None}
_OPERATORS: dict[type[ast.AST], str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^", ast.Mod: "%%"},
    **{ast.FloorDiv: "%/%", ast.And: "&", ast.Or: "|", ast.Not: "!", ast.USub: "negative", ast.UAdd: "I"},
    **{ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.In: "%in%"},
    ast.MatMult: "seq",
}
_SYNONYMS = dict.fromkeys(["C", "as.factor", "ordered", "as.ordered", "as.character", "droplevels"], "factor")
_READINGS: dict[str, Reading] = {"factor": "factor", "relevel": "factor", "as.numeric": "number"}
# Each level of nesting takes a few frames of Python's stack, of which there are 1,000.
_DEEPEST = 200


class Token(NamedTuple):
    """A word or sign of a formula, and where it stands."""

    kind: str
    text: str
    start: int
    end: int

    @property
    def word(self) -> str:
        """The text without any quotes or backticks."""
        return re.sub(r"\\([\\`'\"])", r"\1", self.text[1:-1]) if self.kind in ("quoted", "text") else self.text


class Variable(NamedTuple):
    """A column, and how it is to be read: as dates, if it has a `date_format`."""

    name: str
    reading: Reading = "auto"
    date_format: str | None = None


class Constant(NamedTuple):
    """A number, a truth value or a quoted text."""

    value: Any


class Call(NamedTuple):
    """A function or an operator, with its arguments."""

    function: str
    arguments: tuple["Node", ...]
    options: tuple[tuple[str, "Node"], ...] = ()


Node: TypeAlias = Variable | Constant | Call


def tokenize(text: str) -> list[Token]:
    """Split a formula into words and signs."""
    return [Token(str(m.lastgroup), m.group(), m.start(), m.end()) for m in _TOKEN.finditer(text)]


def walk(node: Node) -> Iterator[Node]:
    """A node and all below it."""
    yield node
    if isinstance(node, Call):
        for child in (*node.arguments, *(value for _, value in node.options)):
            yield from walk(child)


def variables(node: Node) -> list[Variable]:
    """The columns that an expression reads."""
    return list(dict.fromkeys(part for part in walk(node) if isinstance(part, Variable)))


def parse_expression(tokens: Sequence[Token], source: str, columns: frozenset[str]) -> Node:
    """The tree of the expression `source`. Its variables are spelt in the case of the `columns`."""
    words = []
    for i, token in enumerate(tokens):
        if token.kind != "sign":
            # Python's parser sees only numbered stand-ins, so that any name is a legal one.
            words.append(f"_{i}")
        elif token.text in _SIGNS or token.text in _SHARED_SIGNS:
            words.append(_SIGNS.get(token.text, token.text))
        else:
            raise unreadable(source, f"{token.text!r} has no meaning there", token.start - tokens[0].start)
    try:
        tree = ast.parse(" ".join(words), mode="eval").body
    except SyntaxError:
        raise unreadable(source, "check its brackets and signs") from None
    except (RecursionError, MemoryError):
        raise _too_deep(source) from None
    if _depth(tree) > _DEEPEST:
        raise _too_deep(source)
    return _Tree(tokens, source, columns).node(tree)


def _depth(tree: ast.AST) -> int:
    """The number of levels in a tree, counted without recursion."""
    depth, level = 0, [tree]
    while level:
        depth += 1
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    return depth


def _too_deep(source: str) -> RobfitError:
    """The error for an expression that would exhaust the stack."""
    return RobfitError(f"{excerpt(source)} chains too many operations, over {_DEEPEST}; compute it as a column")


def unreadable(source: str, reason: str, at: int = 0) -> RobfitError:
    """The error for a formula, or a part of one, whose syntax is wrong near the position `at`."""
    return RobfitError(
        f"cannot read {excerpt(source, at)}: {reason}. A column whose name has spaces or signs goes in backticks, "
        "as in `Net Weight`, and is named without its data frame"
    )


class _Tree:
    """Turns Python's tree of stand-ins into nodes, accepting only arithmetic and calls by name."""

    def __init__(self, tokens: Sequence[Token], source: str, columns: frozenset[str]) -> None:
        self.tokens, self.source, self.columns = tokens, source, columns

    def token(self, name: str) -> Token:
        return self.tokens[int(name[1:])]

    def node(self, tree: ast.expr) -> Node:
        match tree:
            case ast.Name(name):
                return self.leaf(self.token(name))
            case ast.UnaryOp(op, operand):
                return self.operation(op, [operand])
            case ast.BinOp(ast.BinOp(_, ast.Mult() | ast.Div() | ast.Mod() | ast.FloorDiv()), ast.MatMult()):
                # R's colon binds more tightly than these, and Python's @ does not.
                raise unreadable(self.source, "for a sequence with arithmetic in it, write seq(from, to)")
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return self.operation(op, [left, right])
            case ast.BoolOp(op, operands):
                return self.operation(op, operands)
            case ast.List(items) | ast.Tuple(items):
                return Call("c", tuple(map(self.node, items)))
            case ast.Call(ast.Name(name), arguments, keywords):
                options = tuple((self.token(k.arg).text, self.node(k.value)) for k in keywords if k.arg)
                if len(options) == len(keywords):
                    return self.call(self.token(name).text, tuple(map(self.node, arguments)), options)
        raise unreadable(self.source, "only columns, numbers, arithmetic and named functions may appear")

    def leaf(self, token: Token) -> Node:
        if token.kind == "number":
            return Constant(float(token.text.removesuffix("L")))
        if token.kind == "text":
            return Constant(token.word)
        if token.text in _TRUTH:
            return Constant(_TRUTH[token.text])
        # R's constants give way to a column of their name, and one that stands alone can only be a column.
        if token.text in _CONSTANTS and token.text not in self.columns and len(self.tokens) > 1:
            return Constant(_CONSTANTS[token.text])
        return Variable(column_for(token.word, self.columns))

    def operation(self, op: ast.AST, operands: Sequence[ast.expr]) -> Node:
        sign, nodes = _OPERATORS[type(op)], tuple(map(self.node, operands))
        texts = (part for node in nodes[1:] for part in walk(node) if isinstance(part, Constant))
        if sign in ("==", "!=", "%in%") and any(isinstance(part.value, str) for part in texts):
            nodes = (_read_as(nodes[0], "factor"), *nodes[1:])
        return Call(sign, nodes)

    def call(self, name: str, arguments: tuple[Node, ...], options: tuple[tuple[str, Node], ...]) -> Node:
        name = re.sub(r"^(?:numpy\.|[a-z]+::)", lambda m: "np." if m[0] == "numpy." else "", name)
        name = _SYNONYMS.get(name, name)
        match name, arguments:
            case "Q", (Constant(str(column)),):
                return Variable(column_for(column, self.columns))
        if name == "as.Date" and arguments:
            arguments = (self.dated(arguments, options), *arguments[1:])
        if name == "interaction":
            arguments = tuple(_read_as(argument, "factor") for argument in arguments)
        if name in _READINGS and arguments:
            arguments = (_read_as(arguments[0], _READINGS[name]), *arguments[1:])
        return Call(name, arguments, options)

    def dated(self, arguments: tuple[Node, ...], options: tuple[tuple[str, Node], ...]) -> Node:
        """The first argument of as.Date, which is read in the format that the call gives."""
        column = arguments[0]
        if isinstance(column, Call) and column.function == "factor" and len(column.arguments) == 1:
            column = column.arguments[0]
        formats = [*arguments[1:2], *(value for key, value in options if "format".startswith(key))]
        match column, formats:
            case Variable(name), []:
                return Variable(name, "number")
            case Variable(name), [Constant(str(pattern))]:
                return Variable(name, "number", pattern)
            case (_, []) | (Constant(str()), [Constant(str())]):
                return column
        raise unreadable(self.source, "as.Date takes a column and a format in quotes, such as '%d/%m/%Y'")


def _read_as(node: Node, reading: Reading) -> Node:
    """Settle how a bare column is read."""
    return Variable(node.name, reading) if isinstance(node, Variable) else node
