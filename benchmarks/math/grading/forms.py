"""The shape of an answer: a list of numbers, tuples, sets, intervals, relations or short descriptions."""

import re
from dataclasses import dataclass, replace
from itertools import pairwise

import sympy

from . import words
from .values import Expr, parse

LONGEST_PROGRESSION = 20_000
LONGEST_DESCRIPTION = 4


@dataclass(frozen=True, kw_only=True)
class Form:
    name: str = ""  # the `x` of `x = 3`


@dataclass(frozen=True)
class Value(Form):
    value: Expr
    unit: str = ""
    converted: Expr | None = None  # a percentage as a fraction, or degrees as radians
    places: int = 0  # after the point, if it was written as a decimal


@dataclass(frozen=True)
class Several(Form):
    """A set, or a list in no particular order."""

    items: tuple[Form, ...]


@dataclass(frozen=True)
class Bracketed(Form):
    """A tuple or an interval: the notation does not say which."""

    brackets: str
    items: tuple[Form, ...]


@dataclass(frozen=True)
class Relation(Form):
    """Statements that all hold, each a (left, sign, right) with one of the signs `<`, `<=`, `!=` and `=`."""

    parts: tuple[tuple[Expr, str, Expr], ...]
    value: Form | None = None  # the 5 of `m + n = 5`, which may only name what was asked for


@dataclass(frozen=True)
class Region(Form):
    """A subset of the real line."""

    points: Expr


@dataclass(frozen=True)
class Description(Form):
    words: tuple[str, ...]


_SEPARATOR = r"[,;] ?(?:and |or )?| (?:and|or) "
_SIGN = r"[<>]|\\(?:le|ge|ne)(?![a-z])"
_LETTER = r"(?:[a-zA-Z]|\\[a-zA-Z]+)(?:_(?:\w|\{[^=]*\}))?"
_NAME = re.compile(rf"{_LETTER}(?:\([\w,]+\))?|(?:\\angle)?[A-Z]+|\({_LETTER}(?:,{_LETTER})+\)")
_NUMBER_SETS = {r"\mathbb{Z}": "integer", r"\mathbb{Q}": "rational", r"\mathbb{N}": "positive"}


def read(text: str) -> Form:
    """The form of a tidy answer. Raises if it has none."""
    text = words.without_qualifier(text.strip())
    if words.means_nothing(text):
        return Several(())
    if words.has_condition(text):
        raise ValueError("it has a condition in words")
    items = _items(text)
    return items[0] if len(items) == 1 else Several(items)


def split(text: str, separator: str) -> list[str]:
    """Splits outside all brackets. The separators are at the odd positions."""
    pieces, depth, start = [], 0, 0
    for mark in re.finditer(rf"(?P<cut>{separator})|(?P<open>[(\[{{]|\\begin)|[)\]}}]|\\end", text):
        if not mark["cut"]:
            depth += 1 if mark["open"] else -1
        elif depth == 0:
            pieces += [text[start : mark.start()].strip(), mark[0].strip()]
            start = mark.end()
    return [*pieces, text[start:].strip()]


def _items(text: str) -> tuple[Form, ...]:
    pieces = _written_out(split(text, _SEPARATOR)[::2])
    return tuple(_item(choice) for piece in pieces for choice in _both_signs(piece))


def _written_out(pieces: list[str]) -> list[str]:
    """Fills in `1, 2, ..., 9`."""
    if r"\dots" not in pieces:
        return pieces
    gap = pieces.index(r"\dots")
    known = [int(piece.rpartition("=")[2]) for piece in pieces[:gap]]
    last = int(pieces[gap + 1])
    steps = {b - a for a, b in pairwise(known)} or {1}
    step = steps.pop()
    if steps or (last - known[-1]) % step or not 0 < (last - known[-1]) // step < LONGEST_PROGRESSION:
        raise ValueError("its dots are no short arithmetic progression")
    return _written_out([*pieces[:gap], *map(str, range(known[-1] + step, last, step)), *pieces[gap + 1 :]])


def _both_signs(text: str) -> list[str]:
    if r"\pm" not in text or text.startswith(r"\{"):
        return [text]
    return [choice for sign in "+-" for choice in _both_signs(text.replace(r"\pm", sign, 1))]


def _item(text: str) -> Form:
    if len(sides := split(text, _SIGN)) > 1:
        return Relation(tuple(_inequality(*sides[i : i + 3]) for i in range(0, len(sides) - 1, 2)))
    if len(sides := split(text, r"=|\\in(?![a-z])")[::2]) > 1:
        return _equation(sides[0], sides[-1])
    if len(parts := split(text, r"\\(?:cup|setminus)(?![a-z])|(?<=\\mathbb\{R\}) ?-")) > 1:
        points = region(_item(parts[0]))
        for operation, part in zip(parts[1::2], parts[2::2], strict=True):
            other = region(_item(part))
            points = points | other if operation == r"\cup" else points - other
        return Region(points)
    if text == r"\mathbb{R}" or re.fullmatch(r"(?:all |any )?real(?:s| numbers?)", text, re.I):
        return Region(sympy.Interval(-sympy.oo, sympy.oo))
    if text in _NUMBER_SETS or re.fullmatch(r"(?:all |any )?integers?", text, re.I):
        return Description((_NUMBER_SETS.get(text, "integer"),))
    if (inner := _inside(text, r"\\\{", r"\\\}")) is not None:
        if builder := re.fullmatch(r"[a-z] ?(?:\\in ?\\mathbb\{R\} ?)?(?::|\||\\mid)(.*)", inner):
            return Region(region(read(builder[1])))
        return Several(_items(inner))
    if (inner := _inside(text, r"[(\[]", r"[)\]]")) and len(entries := split(inner, "[,;]")[::2]) > 1:
        return Bracketed(text[0] + text[-1], tuple(map(_item, _written_out(entries))))
    quantity, unit = words.without_unit(text)
    return _description(text) if words.words_in(quantity) else _value(quantity, unit)


def _inside(text: str, opening: str, closing: str) -> str | None:
    """What one pair of brackets encloses, if it encloses the whole text."""
    whole = re.fullmatch(rf"{opening}(.*){closing}", text)
    if not whole:
        return None
    depth = 0
    for bracket in re.findall(r"[][(){}]", whole[1]):
        depth += 1 if bracket in "([{" else -1
        if depth < 0:
            return None
    return whole[1].strip()


def _inequality(left: str, sign: str, right: str) -> tuple[Expr, str, Expr]:
    if words.words_in(f"{left} {right}"):
        raise ValueError("it mixes words and formulas")
    if sign in (">", r"\ge"):
        left, right = right, left
    return parse(left), {r"\le": "<=", r"\ge": "<=", r"\ne": "!="}.get(sign, "<"), parse(right)


def _equation(left: str, right: str) -> Form:
    name, form = left.replace(" ", ""), _item(right)
    if _NAME.fullmatch(name):
        return replace(form, name=name if "," in name else re.sub("[{}]", "", name))
    if words.words_in(left) or not re.search("[a-zA-Z]", re.sub(r"\\[a-z]+", "", left)):
        return form  # a label, or the arithmetic that led to it
    if not isinstance(form, Value):
        raise ValueError("it is no equation between two expressions")
    return Relation(((parse(left), "=", form.value),), None if re.search(r"(?<![_^{])\d", left) else form)


def _description(text: str) -> Form:
    said = words.content(text)
    if len(said) == 1 and not words.words_in(said[0]):
        return _item(said[0])
    if not said or len(said) > LONGEST_DESCRIPTION:
        raise ValueError("it is a sentence")
    return Description(tuple(piece.replace(" ", "") for piece in said))


def _value(text: str, unit: str) -> Value:
    if text.endswith(r"\%"):
        value = parse(text.removesuffix(r"\%").strip())
        return Value(value, "percent", value / 100)
    if re.search(r"sin|cos|tan|cot|sec|csc", text):
        text = re.sub(r"([\d.]+) ?\^\\circ", r"(\\frac{\1\\pi}{180})", text)
    if r"^\circ" in text:
        value = parse(text.replace(r"^\circ", "").strip())
        return Value(value, "degree", value * sympy.pi / 180)
    decimal = re.fullmatch(r"-?\d*\.(\d+)", text)
    return Value(parse(text), unit, places=len(decimal[1]) if decimal else 0)


def region(form: Form) -> Expr:
    """The real numbers that a form stands for. Raises if it stands for something else."""
    line = sympy.Interval(-sympy.oo, sympy.oo)
    match form:
        case Region(points):
            return points
        case Value(value):
            return sympy.FiniteSet(_end(value))
        case Bracketed(brackets, (Value(low), Value(high))) if _end(low) < _end(high):
            return sympy.Interval(_end(low), _end(high), brackets[0] == "(", brackets[1] == ")")
        case Several(items):
            parts = [region(item) for item in items]
            # Conditions that together would cover the line, as in "x > 0, x < 1", are meant to hold at once.
            return sympy.Intersection(*parts) if sympy.Union(*parts) == line else sympy.Union(*parts)
        case Relation(statements) if len(variables(form)) == 1:
            return sympy.Intersection(*(_solutions(*statement) for statement in statements))
    raise ValueError("it is no set of real numbers")


def variables(form: Form) -> set[Expr]:
    """The variables of the relations in a form."""
    if isinstance(form, Several):
        return {symbol for item in form.items for symbol in variables(item)}
    parts = form.parts if isinstance(form, Relation) else ()
    return {symbol for left, _, right in parts for symbol in left.free_symbols | right.free_symbols}


def _solutions(left: Expr, sign: str, right: Expr) -> Expr:
    if sign == "=" or not (left.is_Symbol or right.is_Symbol):
        raise ValueError("it is not solved for its variable")
    bound = _end(right if left.is_Symbol else left)
    below = sympy.Interval(-sympy.oo, bound, right_open=sign != "<=")
    above = sympy.Interval(bound, sympy.oo, left_open=sign != "<=")
    return below | above if sign == "!=" else below if left.is_Symbol else above


def _end(value: Expr) -> Expr:
    """An end point in a form that is the same however it was written."""
    return value if value.is_Rational or value.is_infinite else sympy.Rational(str(value.evalf(40)))
