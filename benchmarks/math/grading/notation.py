"""One spelling for the many ways in which an answer is typeset."""

import re
from decimal import Decimal
from functools import lru_cache

GROUPED = r"(?<![\d.])(?<!\d,)[1-9]\d{0,2}(?:,\d{3})+(?!,?\d)"
"""A number with thousands separators, or a list of numbers that looks like one."""

_CHARACTERS = str.maketrans({
    "\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "×": r"\times ", "·": r"\cdot ", "⋅": r"\cdot ", "÷": "/",
    "π": r"\pi ", "∞": r"\infty ", "≤": r"\le ", "≥": r"\ge ", "≠": r"\ne ", "±": r"\pm ", "∪": r"\cup ",
    "∈": r"\in ", "∅": r"\emptyset ", "°": r"^\circ ", "²": "^{2}", "³": "^{3}", "½": r"\frac{1}{2}",
    "¼": r"\frac{1}{4}", "¾": r"\frac{3}{4}", "⌊": r"\lfloor ", "⌋": r"\rfloor ", "⌈": r"\lceil ",
    "⌉": r"\rceil ", "…": r"\dots ", "ℝ": r"\mathbb{R}", "ℤ": r"\mathbb{Z}", "，": ", ", "。": ".", "~": " ",
    "€": "", "£": "", "¥": "", "`": "",
})  # fmt: skip

_WRAPPER = re.compile(
    r"\\(?:text(?:bf|it|rm|normal)?|math(?:rm|bf|it)|mbox|operatorname|boldsymbol|boxed|fbox)\s*(?=\{)"
)

_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"(?<=\d)(?:\{,\}|,\\!\s?|\\,|\\ |[\u2009\u202f])(?=\d{3}(?!\d))", ""),
        (r"\$\s*,\s*\$", ", "),
        (r"\\?\$|(?<!\\)\\[()\[\]!]|^\*\*|\*\*(?=\W*$)", ""),
        (r"(?<!\\)\\[,;: ]|\\q?quad\b|\\(?:display|text)style", " "),
        (r"\\(?:left|right|[bB]igg?[lr]?)(?![a-zA-Z])\.?", ""),
        (r"\\[dtc](frac|binom)", r"\\\1"),
        (r"\\([lg])eq(?:slant)?(?![a-z])", r"\\\1e"),
        (r"<=", r"\\le "),
        (r">=", r"\\ge "),
        (r"\\neq(?![a-z])", r"\\ne"),
        (r"\\lt(?![a-z])", "<"),
        (r"\\gt(?![a-z])", ">"),
        (r"\\lbrace", r"\\{"),
        (r"\\rbrace", r"\\}"),
        (r"\\[lr]?vert(?![a-z])", "|"),
        (r"(?<![\\a-zA-Z])[iI]nf(?:inity)?(?= *(?:$|[,)]))", r"\\infty"),
        (r"\\varnothing", r"\\emptyset"),
        (r"\\backslash", r"\\setminus"),
        (r"\\mathbb ?([A-Z])", r"\\mathbb{\1}"),
        (r"\\[lc]dots|\.\.\.", r"\\dots "),
        (r"\^\s*\{\s*\\circ\s*\}|\\degree|(?<=\d) ?degrees?\b", r"^\\circ"),
        (r"\\?%|(?<=\d) ?percent\b", r"\\%"),
        (r"√\s*(\d+|[a-z]|\([^()]*\))", r"\\sqrt{\1}"),
        (r"√", r"\\sqrt"),
        (r"\*\*", "^"),
        (r"\s+", " "),
    ]
]


def closing_brace(text: str, start: int) -> int | None:
    """Where the brace at `start` closes."""
    depth = 0
    for brace in re.compile(r"\\.|[{}]").finditer(text, start):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if depth == 0:
            return brace.start()
    return None


@lru_cache(maxsize=1024)
def tidy(text: str) -> str:
    """The answer without delimiters, spacing commands, fonts, currency signs or a closing full stop."""
    text = text.translate(_CHARACTERS).strip()
    while (wrapper := _WRAPPER.search(text)) and (end := closing_brace(text, wrapper.end())):
        inner = text[wrapper.end() + 1 : end]
        if wrapper[0].startswith((r"\text", r"\mbox")) and re.fullmatch(r" ?[mgshL] ?", inner):
            inner = _ONE_LETTER_UNITS[inner.strip()]  # or it would be read as a variable
        text = f"{text[: wrapper.start()]} {inner} {text[end + 1 :]}"
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    text = text.strip(" ,;:").rstrip(". ")
    while text.startswith("{") and closing_brace(text, 0) == len(text) - 1:
        text = text[1:-1].strip()
    return text


_ONE_LETTER_UNITS = {"m": "meters", "g": "grams", "s": "seconds", "h": "hours", "L": "liters"}


def plain_number(text: str) -> Decimal | None:
    """The exact value of a tidy integer or decimal."""
    if re.fullmatch(rf"[-+]?(?:(?:{GROUPED}|\d+)(?:\.\d+)?|\.\d+)", text, re.ASCII):
        return Decimal(text.replace(",", ""))
    return None
