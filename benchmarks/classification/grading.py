"""When an answer equals its target. The paper's rules follow the scorer that its authors released.

Each rule turns a string into a form that is compared whole. None looks for the target inside an answer.
"""

import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable

Rule = Callable[[str], Hashable]


def unwrap(answer: str) -> str:
    """The field `final_answer`, if the answer's first JSON object has one; otherwise the answer."""
    try:
        fields, _ = json.JSONDecoder().raw_decode(answer, answer.index("{"))
        return str(fields["final_answer"])
    except (ValueError, KeyError, RecursionError):
        return answer


def diagnosis(text: str) -> str:
    """Symptom2Disease: what is inside `[DIAGNOSIS]` tags, or after `Diagnosis:`, or else the whole text."""
    tagged = re.match(r"(?is)(?>.*?\[DIAGNOSIS\])(.*?)\[/DIAGNOSIS\]", text)
    found = tagged or re.search(r"(?i)(?:diagnosis|conclusion)[:：]\s*+(.+)", text)
    return _plain(found[1] if found else text)


def charges(text: str) -> frozenset[str]:
    """LawBench: the set of charges. One separator is used, the first of five that the text has.

    So a lone charge with the last of them in its name is split too, on both sides alike.
    """
    _, tag, rest = text.partition("[罪名]")
    text = (rest if tag else text.rpartition("罪名:")[2]).partition("<eoa>")[0]
    separator = next((mark for mark in ";；,，、" if mark in text), ";")
    return _parts(text, separator)


def reactants(text: str) -> frozenset[str]:
    """USPTO: the set of lower-cased SMILES fragments, with no chemical canonicalisation."""
    return _parts(text.lower(), ".")


def tag(text: str) -> str:
    """FiNER: only case and outer spaces are ignored."""
    return text.strip().lower()


def label(text: str) -> str:
    """The other public sets: as for a diagnosis, and an underscore counts as a space."""
    return _plain(text.replace("_", " "))


def lookalikes(labels: Iterable[str]) -> list[list[str]]:
    """The sets of distinct labels that the rule `label` cannot tell apart."""
    alike = defaultdict(list)
    for name in sorted({_composed(name) for name in labels}):
        alike[label(name)].append(name)
    return [names for names in alike.values() if len(names) > 1]


def distinguishing(labels: Iterable[str]) -> Rule:
    """The rule `label`, except that it needs the exact spelling wherever it would confuse two labels."""
    confusable = {label(names[0]) for names in lookalikes(labels)} | {""}

    def rule(text: str) -> Hashable:
        text = _composed(text)
        return ("exactly", text) if label(text) in confusable else label(text)

    return rule


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def _plain(text: str) -> str:
    return " ".join(text.lower().split()).rstrip(".!?")


def _parts(text: str, separator: str) -> frozenset[str]:
    return frozenset(part.strip() for part in text.split(separator)) - {""}
