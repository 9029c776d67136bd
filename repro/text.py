"""Fitting text into prompts."""

import re


def shorten(text: str, limit: int) -> str:
    """At most `limit` characters of `text`: its start and its end, with a note of what was cut."""
    if len(text) <= limit:
        return text
    note = f"\n[... cut from {len(text)} characters ...]\n"
    kept = limit - len(note)
    if kept < 2:
        return text[: max(limit, 0)]
    return text[: kept - kept // 2] + note + text[-(kept // 2) :]


def fenced(text: str, language: str = "python") -> str:
    """`text` as a Markdown code block that no backticks inside it can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.removesuffix(chr(10))}\n{fence}"


def without_addresses(text: str) -> str:
    """Python prints objects with their addresses, which differ between runs and so would miss the cache."""
    return re.sub(r"\bat 0x[0-9a-f]{6,}\b", "at 0x...", text)
