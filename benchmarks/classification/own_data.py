"""A task from the user's own data: one table, a folder of tables, or a Hugging Face data set."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError

from repro import Example, ReproError, Task, read_table, split_examples, subsample, table_splits, unknown

from . import grading
from .task import Classification, examples, labels_of, shuffled

SPLIT_NAMES = {
    "train": ("train", "training"),
    "search": ("val", "validation", "valid", "dev", "search"),
    "test": ("test", "testing"),
}
TEXT_NAMES = ("text", "sentence", "input", "question")
LABEL_NAMES = ("label", "labels", "category", "class", "target", "answer")


class Options(BaseModel):
    """docs/your-own-data.md describes each."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)

    name: str | None = Field(None, pattern=r"^\w[\w.-]*$")
    instruction: str = "Give the label of this text."
    text_column: str | list[str] | None = None
    label_column: str | None = None
    labels: Literal["auto", "open", "closed"] | list[str] = "auto"
    label_separator: str | None = Field(None, min_length=1)
    shares: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.5, 0.2, 0.3)
    split_seed: int = 0
    train_size: PositiveInt | None = None
    train_split: str | None = None
    search_split: str | None = None
    test_split: str | None = None


def open_task(location: str | Path, **given: Any) -> Task:
    location, options = str(location), _options(given)
    name = options.name or _name(location)
    sources = _sources(location, options)
    splits = {split: _read(location, split, source, options) for split, source in sources.items()}
    notes = []

    if drawn := [split for split in SPLIT_NAMES if split not in splits]:
        shares = dict(zip(SPLIT_NAMES, options.shares, strict=True))
        parts = ["train", *drawn]
        cut = split_examples(splits["train"], [shares[part] for part in parts], options.split_seed)
        splits.update(zip(parts, cut, strict=True))
        if not all(splits.values()):
            raise ReproError(f"{location} has too few different texts to split; add rows, or change shares")
        sizes = " / ".join(str(len(splits[split])) for split in SPLIT_NAMES)
        notes.append(f"{' and '.join(drawn)} come from a fixed draw (train / search / test: {sizes}).")
    if sources.get("test") in SPLIT_NAMES["search"]:
        notes.append(f"the split {sources['test']!r} serves as the test split.")

    labels = _labels(location, splits, options)
    targets = {example.target for split in splits.values() for example in split}
    separator = options.label_separator
    spellings = {part for target in targets for part in _parts(target, separator)} | set(labels or ())
    rule = grading.distinguishing(spellings)
    train = subsample(splits["train"], options.train_size or len(splits["train"]), options.split_seed)
    parts_hint = f" If several labels apply, separate them with {separator!r}." if separator else ""
    return Classification(
        name=name,
        instruction=options.instruction + parts_hint,
        train=shuffled(train, options.split_seed),
        search=splits["search"],
        test=splits["test"],
        labels=labels,
        rule=lambda text: frozenset(map(rule, _parts(text, separator))),
        notes=[f"{name}: {note}" for note in (*notes, *_label_notes(splits, labels, spellings))],
    )


def _options(given: dict[str, Any]) -> Options:
    if strays := sorted(given.keys() - Options.model_fields.keys()):
        raise unknown("option", strays[0], Options.model_fields)
    try:
        return Options(**given)
    except ValidationError as error:
        fault = error.errors()[0]
        option = str(fault["loc"][0])
        raise ReproError(f"option {option} cannot be {given[option]!r}: {fault['msg'].lower()}") from None


def _name(location: str) -> str:
    path = Path(location.removeprefix("hf:").partition("@")[0] if location.startswith("hf:") else location)
    name = path.stem if path.expanduser().is_file() else path.resolve().name
    return re.sub(r"[^\w.-]+", "-", name).strip(".-") or "data"


def _sources(location: str, options: Options) -> dict[str, str | None]:
    """The table or published split that fills each of our splits. Those left out are drawn from train."""
    available = table_splits(location)
    named = {"train": options.train_split, "search": options.search_split, "test": options.test_split}
    sources: dict[str, str | None] = {split: source for split, source in named.items() if source}
    if len(set(sources.values())) < len(sources):
        raise ReproError("train_split, search_split and test_split must differ from each other")
    for source in filter(None, sources.values()):
        if source not in available:
            raise ReproError(f"{location}: {unknown('split', source, available)}")
    if len(available) <= 1 and sources.keys() <= {"train"}:
        return {"train": None}

    for split, names in SPLIT_NAMES.items():
        free = [name for name in available if name in names and name not in sources.values()]
        if split not in sources and len(free) > 1:
            raise ReproError(f"{location} has both {free[0]!r} and {free[1]!r}; set the option {split}_split")
        if split not in sources and free:
            sources[split] = free[0]
    missing = [split for split in SPLIT_NAMES if split not in sources]
    unused = [name for name in available if name not in sources.values()]
    # A table such as `test_data.csv` is more likely misnamed than meant to be left out.
    if "train" in missing or (missing and unused and not any(named.values())):
        raise ReproError(
            f"{location} has no split {SPLIT_NAMES[missing[0]][0]!r} among {', '.join(available)}; "
            "say which to use with the options train_split, search_split and test_split"
        )
    if "test" in missing and "search" in sources and not options.search_split:
        sources["test"] = sources.pop("search")
    return sources


def _read(location: str, split: str, source: str | None, options: Options) -> list[Example]:
    texts = [options.text_column] if isinstance(options.text_column, str) else options.text_column or []
    label = {"label": [options.label_column] if options.label_column else list(LABEL_NAMES)}
    if len(texts) <= 1:
        rows = read_table(location, {"text": texts or TEXT_NAMES, **label}, split=source)
        inputs = [row["text"] for row in rows]
    else:
        roles = {f"text {n}": name for n, name in enumerate(texts, 1)}
        rows = read_table(location, {role: [name] for role, name in roles.items()} | label, split=source)
        inputs = ["\n".join(f"{name}: {row[role]}" for role, name in roles.items()) for row in rows]
    targets = [" ".join(row["label"].split()) for row in rows]  # a stray or no-break space makes no new label
    return examples(split if source else "row", zip(inputs, targets, strict=True))


def _labels(location: str, splits: dict[str, list[Example]], options: Options) -> list[str] | None:
    """What `ctx.labels` shows. It is the user's list or training's labels, and never comes from elsewhere."""
    if isinstance(options.labels, list):
        for example in (example for split in splits.values() for example in split):
            for part in _parts(example.target, options.label_separator):
                if part not in options.labels:
                    fault = unknown("label", part, options.labels)
                    raise ReproError(f"{location}, example {example.id}: {fault}; correct it or the list")
    if options.labels == "open" or options.label_separator:
        return None
    if isinstance(options.labels, list):
        return list(dict.fromkeys(options.labels))
    labels = labels_of(splits["train"])
    looks_open = _unlisted(splits["search"], labels) > len(splits["search"]) / 10
    return None if options.labels == "auto" and looks_open else labels


def _label_notes(
    splits: dict[str, list[Example]], labels: list[str] | None, spellings: set[str]
) -> Iterator[str]:
    if labels is None:
        yield "the label set is open, so harnesses get no list of labels."
    elif count := _unlisted([*splits["search"], *splits["test"]], labels):
        yield f"training lacks the label of {count} of the search and test examples, so it is not listed."
    if alike := grading.lookalikes(spellings):
        shown = "; ".join(" and ".join(map(repr, names)) for names in alike[:5])
        yield f"labels spelled almost alike are graded as different: {shown}."


def _unlisted(split: Sequence[Example], labels: Sequence[str]) -> int:
    listed = set(labels)
    return sum(example.target not in listed for example in split)


def _parts(text: str, separator: str | None) -> list[str]:
    return [part.strip() for part in (text.split(separator) if separator else [text]) if part.strip()]
