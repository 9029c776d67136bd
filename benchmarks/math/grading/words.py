"""The words in an answer: units, harmless qualifiers, and short descriptions such as "all odd primes"."""

import re
import string

_SHORT_WORDS = "all and any are few for if is it no nor not odd of one or per six ten the to two yes"
_FILLER = "all any are be every form integer is must natural number of only that the value"
_CONDITIONS = "for if otherwise such unless when where which with"
_CHANGE_THE_VALUE = (
    "almost and approximately below above between cubed divided even except factorial fewer greater half "
    "hundred least les maybe minu more most multiple negative not odd or perhap plu possibly power prime "
    "root squared than third time twice"
)
_SYNONYMS = {"excluding": "except", "true": "yes", "false": "no"}
_SCALES = {"thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_NUMERALS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
_UNITS = {
    "cm": "centimeter", "mm": "millimeter", "km": "kilometer", "kg": "kilogram", "ml": "milliliter",
    "ft": "foot", "feet": "foot", "lb": "pound", "oz": "ounce", "min": "minute", "sec": "second",
    "hr": "hour", "mph": "mph", "sq": "square",
} | {unit: unit for unit in ("meter", "gram", "liter", "mile", "inch", "day", "dollar", "cent")}  # fmt: skip
_FUNCTIONS = {"sqrt", "pmatrix", "bmatrix", "matrix"}

_RUN = re.compile(r"(?<![\\a-zA-Z_])(?<!_\{)[a-zA-Z]+")
_NOTHING = re.compile(
    r"(?:there (?:is|are|exists?) )?(?:none|no (?:such |real |positive |integer )*"
    r"(?:solutions?|integers?|numbers?|values?|functions?|\w)(?: exists?)?)"
    r"|does not exist|(?:the )?empty set|\\emptyset|\\\{ ?\\\}",
    re.I,
)
_QUALIFIER = re.compile(
    r",? \(?(?:for|where|with|\\forall)(?:[ ,]+(?:all|any|every|some|an?|and|is|are|arbitrary|real|numbers?"
    r"|constants?|integers?|[a-zA-Z](?: ?\\in ?\\mathbb\{[RZ]\})?|\\in ?\\mathbb\{[RZ]\}))+ ?\)?$"
)


def is_word(run: str) -> bool:
    """Whether a run of letters is English, and not a product of variables such as `abcd` or `pqr`."""
    if run.lower() in _SHORT_WORDS.split():
        return not run.isupper() or run in ("YES", "NO")
    return (
        len(run) > 3
        and run[1:].islower()
        and bool(re.search("[aeiou]", run))
        and run not in string.ascii_lowercase
        and run not in _FUNCTIONS
    )


def words_in(text: str) -> list[str]:
    return [_stem(run) for run in _RUN.findall(text) if is_word(run)]


def _stem(word: str) -> str:
    word = word.lower().replace("metre", "meter").replace("litre", "liter").replace("inches", "inch")
    word = word.removesuffix("s") if len(word) > 2 and word != "yes" else word
    return _SYNONYMS.get(word, word)


def means_nothing(text: str) -> bool:
    """Whether the text says that there is no solution."""
    return bool(_NOTHING.fullmatch(text))


def has_condition(text: str) -> bool:
    return any(word in _CONDITIONS.split() for word in re.findall(r"(?<!\\)\b[a-z]+", text.lower()))


def without_qualifier(text: str) -> str:
    """Drops an ending that restricts nothing, such as "for all real x" or "where c is a constant"."""
    return _QUALIFIER.sub("", text)


def without_unit(text: str) -> tuple[str, str]:
    """Splits "5 cm^2" or "18 eggs a day" into the quantity and, if it is one that we know, the unit."""
    if text.lower() in _NUMERALS:
        return str(_NUMERALS.index(text.lower())), ""
    tail = re.search(r"(?<=[\d})i%]) ((?:[a-zA-Z]+[ /]?)+?)(?: ?\^ ?\{?[23]\}?)?$", text[-80:])
    if not tail:
        return text, ""
    quantity, runs = text[: -len(tail[0])], re.findall("[a-zA-Z]+", tail[1])
    stems = [_stem(run) for run in runs]
    named = any(map(is_word, runs)) or stems[0] in _UNITS
    if not named or words_in(quantity) or set(stems) & set(_CHANGE_THE_VALUE.split()):
        return text, ""
    if stems[0] in _SCALES:
        return rf"({quantity})\cdot 10^{{{_SCALES[stems[0]]}}}", ""
    unit = _UNITS.get(stems[0], stems[0])
    return quantity, unit if unit in _UNITS.values() and unit != "square" else ""


def content(text: str) -> list[str]:
    """What a description says: "n is odd" and "all odd positive integers" both give `["odd"]`.

    The mathematics between words is kept as it stands. The order matters only where there is some.
    """
    pieces: list[str] = []
    position = 0
    for run in _RUN.finditer(text):
        if is_word(run[0]):
            pieces += [text[position : run.start()], _stem(run[0])]
            position = run.end()
    pieces = [piece.strip() for piece in [*pieces, text[position:]]]
    kept = [
        piece for piece in pieces if piece not in _FILLER.split() and not re.fullmatch("[a-zA-Z]?|an", piece)
    ]
    if len(kept) > 1:
        kept = [piece for piece in kept if piece != "positive"]
    return sorted(kept) if all(piece.isalpha() for piece in kept) else kept
