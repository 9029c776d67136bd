"""Finds the final answer in a full response. Alternatives are kept together, so that a hedge stays one."""

import re
from dataclasses import dataclass

from .notation import closing_brace

TAIL_CHARS = 20_000
"""How far from its end a response without a box is searched, and how far a box may extend."""

_NUMBER = r"(?:(?<![\w)])[-\N{MINUS SIGN}])?\\?\$?(?:\d+(?:,\d{3})*(?:\.\d+)?|\.\d+)(?:/\d+|e-?\d+)?"
_MATH = r"\$\$[^$]+\$\$|\$(?=\S)[^$\n]*[^$\s]\$(?!\d)|\$ [^$\n]+ \$(?!\d)|\\\(.{1,500}?\\\)|\\\[.{1,500}?\\\]"
_VALUE = rf"(?:{_MATH}|{_NUMBER}(?:\\?%)?)"
_BARE = r"-?\d*(?:\\[a-z]*(?:frac|sqrt|pi)|\^)[^\s,]*"  # a formula without delimiters is still one value
_DOUBT = r"(?:or|maybe|perhaps|possibly|alternatively|(?:could|might|may) (?:also )?be)"
_FILL = r"(?:[\s,;.($*]|\\[()\[\], ]|\\q?quad|\\text\{|\})"
_EITHER = rf"{_FILL}{{0,20}}(?:(?:but |though |it )*\b{_DOUBT}\b[\s,}}]*)+(?:it(?: is|'s) )?"

_BOX = re.compile(r"\\(?:boxed|fbox)\s*(?:(?=\{)|(?<= )([^\s$]+))")
_LISTED = re.compile(rf"(?:{_FILL}|\\\\|\band\b){{0,40}}(?P<name>[a-zA-Z](?:\(\w\))?\s*=\s*)?")
_RETRACTED = re.compile(r"\b(?:wait|wrong|mistake|incorrect|actually|correction)\b", re.I)
_HEDGE_BEFORE = re.compile(rf"({_VALUE}){_EITHER}{_FILL}{{0,20}}\Z", re.I)
_HEDGE_AFTER = re.compile(rf"{_EITHER}(?:[a-z] ?= ?)?({_VALUE})", re.I)
_MARKER = re.compile(
    r"\banswers?\b[*_ ]{0,4}(?:(?:is|are|(?:would|should|must|will) be)\b[*_ ]{0,4}:?|[:=])[*_]{0,2}"
    r"|\bfinal answer[*_ ]{0,4}\n|^A:|^####(?= ?[-$]{0,2}[\d.,/]+ *$)",
    re.I | re.M,
)
_SENTENCE_END = re.compile(r"(?<=[^.][.!?])\s+(?=[A-Z])|\n")
_NEGATED = re.compile(r"\b(?:not|never|cannot|than|least|most|between)\b|n't\b", re.I)
# A reply that was cut short must not win by a number that it happened to mention last.
_UNFINISHED = re.compile(r"[-+=:?,/(]\Z|\A[\W\d]*(?:step \d|let|calculate|find|determine)\b[^=]*\Z", re.I)
_PROSE = re.compile(r"(?<![\\a-zA-Z])[a-zA-Z]{2,} [a-zA-Z]{2,}|(?<![\\a-zA-Z])[A-Za-z][a-z]{2,}\W* ")


@dataclass(frozen=True)
class _Box:
    start: int
    end: int
    content: str


def final_answer(response: str, *, numeric: bool = False) -> str:
    """The last box, else what follows the last "the answer is", else the last sentence. Empty if none.

    `numeric` says that a number is wanted, which is then picked out of a sentence.
    """
    response = response.rpartition("</think>")[2]
    if boxed := _boxed(response):
        return boxed
    text = response[-TAIL_CHARS:].strip()
    markers = [marker for marker in _MARKER.finditer(text) if text[marker.end() :].strip()]
    if not markers:
        return _from_last_sentence(text, numeric)
    rest = text[markers[-1].end() :].strip()
    display = re.match(r"\$\$.*?\$\$|\\\[.*?\\\]", rest, re.S)
    stated = display[0] if display else _SENTENCE_END.split(rest)[0]
    alternative = _HEDGE_AFTER.match(rest, len(stated))
    stated = re.split(r",? (?:because|since|as|which)\b", stated)[0]
    return f"{stated.rstrip('. ')}, {alternative[1]}" if alternative else stated


def _boxed(response: str) -> str:
    boxes = _last_boxes(response)
    if not boxes:
        return ""
    first = last = boxes.pop()
    parts = [last.content]
    while boxes:
        gap = response[boxes[-1].end : first.start]
        listed = _LISTED.fullmatch(gap) if "\n\n" not in gap else None
        if not listed and not _doubtful(gap):
            break
        if listed and listed["name"]:
            parts[0] = listed["name"] + parts[0]
        first = boxes.pop()
        parts.insert(0, first.content)
    before = response[max(0, first.start - 80) : first.start]
    if len(parts) > 1 and (name := re.search(r"\b[a-zA-Z]\s*=\s*\Z", before)):
        parts[0] = name[0] + parts[0]
    if alternative := _HEDGE_BEFORE.search(before):
        parts.insert(0, alternative[1])
    if alternative := _HEDGE_AFTER.match(response[last.end : last.end + 200]):
        parts.append(alternative[1])
    return ", ".join(dict.fromkeys(parts))


def _last_boxes(response: str) -> list[_Box]:
    """The outermost boxes that are closed and not empty, of the last hundred."""
    boxes: list[_Box] = []
    for box in list(_BOX.finditer(response))[-100:]:
        if boxes and box.start() < boxes[-1].end:
            continue
        if box[1]:
            boxes.append(_Box(box.start(), box.end(), box[1]))
        elif length := closing_brace(response[box.end() : box.end() + TAIL_CHARS], 0):
            end = box.end() + length
            boxes.append(_Box(box.start(), end + 1, response[box.end() + 1 : end].strip()))
    return [box for box in boxes if box.content]


def _doubtful(gap: str) -> bool:
    """Whether the words between two boxes offer the second beside the first, and not in place of it."""
    return len(gap) < 80 and bool(re.search(rf"\b{_DOUBT}\b", gap, re.I)) and not _RETRACTED.search(gap)


def _from_last_sentence(text: str, numeric: bool) -> str:
    sentences = [sentence for sentence in _SENTENCE_END.split(text) if re.search(r"\w", sentence)]
    if not sentences:
        return ""
    sentence = sentences[-1].strip()
    if _UNFINISHED.search(sentence):
        return ""
    if not _PROSE.search(sentence):
        return sentence
    values = list(re.finditer(rf"{_MATH}|{_BARE}|{_VALUE}" if numeric else _MATH, sentence[-500:]))
    if not values or (len(sentences) == 1 and not numeric and not re.search(r"\b(?:is|are|get)\b", sentence)):
        return sentence
    sentence, parts = sentence[-500:], [values.pop()]
    joiner = rf"{_EITHER}|,? and |, " if not numeric else _EITHER
    while values and re.fullmatch(joiner, sentence[values[-1].end() : parts[0].start()], re.I):
        parts.insert(0, values.pop())
    if _NEGATED.search(sentence[max(0, parts[0].start() - 12) : parts[0].start()]):
        return sentence
    scale = re.match(r" (?:thousand|million|billion)\b", sentence[parts[-1].end() :])
    return ", ".join(part[0] for part in parts) + (scale[0] if scale else "")
