"""Whether two tidy answers say the same. This runs in the grader's worker process."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import permutations
from typing import TypeVar

import sympy

from .forms import Bracketed, Description, Form, Region, Relation, Several, Value, read, region, variables
from .notation import GROUPED
from .values import Expr, equal, ratio

T = TypeVar("T")

ROUNDED_DIGITS = 6
"""A decimal stands for an exact value if it is right to this many places, and as many significant digits."""


def same(answer: str, gold: str) -> bool:
    if re.sub(r"(?<![\d,]) | (?!\d)", "", answer) == re.sub(r"(?<![\d,]) | (?!\d)", "", gold):
        return True
    for given in _readings(answer):
        for wanted in _readings(gold):
            with suppress(Exception):  # sympy raises errors of every kind at what it cannot compare
                if _match(given, wanted):
                    return True
    return False


def objection(gold: str) -> str:
    """Why the gold answer cannot be graded; empty if it can."""
    return "" if _readings(gold) else "it is neither mathematics nor a short description"


@lru_cache(maxsize=4096)
def _readings(text: str) -> list[Form]:
    """`12,345` is read both as one number and as two; `12,045` only as one."""
    joined = re.sub(GROUPED, lambda number: number[0].replace(",", ""), text)
    spellings = [joined] if joined == text or re.search(r"\d,0\d\d", text) else [joined, text]
    if re.fullmatch(rf"[(\[]{GROUPED}[)\]]", text):
        spellings = spellings[-1:]
    forms = []
    for spelling in spellings:
        with suppress(Exception):  # the parser raises plain `Exception`
            forms.append(read(spelling))
    return forms


def _match(given: Form, wanted: Form) -> bool:
    if given.name and wanted.name and given.name.partition("(")[0] != wanted.name.partition("(")[0]:
        return False
    given, wanted = _in_order(given, wanted), _in_order(wanted, given)
    if _is_region(given) or _is_region(wanted):
        with suppress(ValueError, TypeError):
            if len(variables(given) | variables(wanted)) <= 1:
                return bool(region(given) == region(wanted))
    match given, wanted:
        case Several(), Several():
            return _same_members(given.items, wanted.items)
        case Several(items), _:
            return bool(items) and all(_match(item, wanted) for item in items)
        case _, Several(items):
            return len(items) == 1 and _match(given, items[0])
        case Bracketed(), Bracketed():
            alike = given.brackets == wanted.brackets and len(given.items) == len(wanted.items)
            return alike and all(map(_match, given.items, wanted.items))
        case Value(), Value():
            return _same_value(given, wanted)
        case Relation(value=Value() as value), Value(name=""):
            return _same_value(value, wanted)
        case Relation() | Value(), Relation() | Value():
            return _cover(_statements(given), _statements(wanted), _same_statement)
        case Description(), Description():
            return given.words == wanted.words
    return False


def _is_region(form: Form) -> bool:
    if isinstance(form, Several):
        return any(map(_is_region, form.items))
    return isinstance(form, Region | Relation)


def _names(form: Form) -> list[str]:
    """The names in `x = 1, y = 2`; none unless every item has its own."""
    names = [item.name for item in form.items] if isinstance(form, Several) else []
    return names if all(names) and len(set(names)) == len(names) > 1 else []


def _in_order(form: Form, other: Form) -> Form:
    """Reads `x = 1, y = 2` as a tuple where the other side is one."""
    if not (isinstance(form, Several) and isinstance(other, Bracketed) and (names := _names(form))):
        return form
    order = other.name.strip("()").split(",")
    if sorted(order) != sorted(names):
        order = sorted(names) if set(names) <= set("abcdxyz") else names
    return Bracketed("()", tuple(form.items[names.index(name)] for name in order))


def _same_members(given: Sequence[Form], wanted: Sequence[Form]) -> bool:
    if _names(Several(tuple(wanted))) and not any(item.name for item in given):
        return len(given) == len(wanted) and all(map(_match, given, wanted))
    if len(set(wanted)) < len(wanted) and sorted(map(given.count, given)) != sorted(
        map(wanted.count, wanted)
    ):
        return False  # a gold answer that repeats a value, such as a double root, means the repeat
    shared = set(given) & set(wanted)
    return all(item in shared or any(_match(item, other) for other in wanted) for item in given) and all(
        item in shared or any(_match(other, item) for other in given) for item in wanted
    )


def _cover(given: Sequence[T], wanted: Sequence[T], alike: Callable[[T, T], bool]) -> bool:
    return len(given) == len(wanted) > 0 and any(
        all(map(alike, order, wanted)) for order in permutations(given)
    )


def _statements(form: Relation | Value) -> Sequence[tuple[Expr, str, Expr]]:
    if isinstance(form, Relation):
        return form.parts
    return [(sympy.Symbol(form.name), "=", form.value)] if form.name else []


def _same_statement(given: tuple[Expr, str, Expr], wanted: tuple[Expr, str, Expr]) -> bool:
    factor = ratio(given[0] - given[2], wanted[0] - wanted[2]) if given[1] == wanted[1] else None
    return factor is not None and (given[1] in ("=", "!=") or bool(factor > 0))


def _same_value(given: Value, wanted: Value) -> bool:
    if given.unit and wanted.unit:
        return given.unit == wanted.unit and _same_number(given, wanted)
    if _same_number(given, wanted) or _same_function(given, wanted):
        return True
    if given.converted is not None:
        return _same_number(replace(given, value=given.converted), wanted)
    return wanted.converted is not None and _same_number(given, replace(wanted, value=wanted.converted))


def _same_number(given: Value, wanted: Value) -> bool:
    return equal(given.value, wanted.value) or _rounds_to(wanted, given) or _rounds_to(given, wanted)


def _rounds_to(exact: Value, decimal: Value) -> bool:
    if decimal.places < ROUNDED_DIGITS or exact.places or exact.value.is_Integer or not exact.value.is_number:
        return False
    scale = 10**decimal.places
    precise = abs(decimal.value) * scale >= 10 ** (ROUNDED_DIGITS - 1)
    return bool(precise and abs(exact.value - decimal.value) * scale * 2 <= 1)


def _same_function(given: Value, wanted: Value) -> bool:
    """`f(x) = 2x + c` is `f(t) = 2t + k`: a function's arguments and free constants may have any names."""
    mine, theirs = (re.fullmatch(r".+\(([a-z,]+)\)", form.name) for form in (given, wanted))
    if not theirs:
        return False
    arguments = sympy.symbols(theirs[1], seq=True)
    renaming = dict(zip(sympy.symbols((mine or theirs)[1], seq=True), arguments, strict=False))
    value = given.value.xreplace(renaming)
    extra = list(value.free_symbols - wanted.value.free_symbols - set(arguments))
    missing = wanted.value.free_symbols - value.free_symbols - set(arguments)
    return len(extra) == len(missing) <= 3 and any(
        equal(value.xreplace(dict(zip(extra, order, strict=True))), wanted.value)
        for order in permutations(missing)
    )
