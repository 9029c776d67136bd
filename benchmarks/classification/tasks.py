"""The paper's three search tasks on its exact splits, and one bundled task that needs no download."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from repro import Example, Task, digest, read_table, split_examples

from . import grading
from .pinned import pinned_records
from .task import Classification, examples, labels_of


def symptom2disease() -> Task:
    """One of 22 diseases, from a patient's account of the symptoms."""
    train, search, test = paper_splits("symptom_diagnosis", lambda row: (row["question"], row["answer"]))
    return Classification(
        name="symptom2disease",
        instruction="A patient describes their symptoms. Name the most likely diagnosis.",
        train=train,
        search=search,
        test=test,
        labels=labels_of(train),
        rule=grading.diagnosis,
        notes=[
            "symptom2disease: the paper's split is kept, though 7 test texts nearly repeat training texts."
        ],
    )


def lawbench() -> Task:
    """The criminal charges that fit the facts of a Chinese court case; the label set is open."""

    def pair(row: dict[str, Any]) -> tuple[str, str]:
        return row["question"].removeprefix("事实:"), row["answer"].removeprefix("罪名:")

    train, search, test = paper_splits("crime_prediction", pair)
    return Classification(
        name="lawbench",
        # The samples show the form of a name (no closing 罪), without which no zero-shot answer could match.
        instruction=(
            "下面是一起刑事案件的事实。请判断被告人构成哪些罪名。"
            "罪名使用刑法中的规范名称，末尾不加“罪”字；有多个罪名时用分号隔开，例如：盗窃;诈骗"
        ),
        train=train,
        search=search,
        test=test,
        rule=grading.charges,
        notes=["lawbench: 33 of the 100 test cases have a charge that no training case has."],
    )


def uspto() -> Task:
    """The reactants of a product molecule, given the type of reaction; every answer is new."""

    def pair(row: dict[str, Any]) -> tuple[str, str]:
        kind, product, _ = row["question"].split("\n")
        kind = kind.removeprefix("Context: The reaction type is ").removesuffix(".")
        return f"Reaction type: {kind}\nProduct: {product.removeprefix('Input: ')}", row["target"]

    train, search, test = paper_splits("uspto", pair)
    return Classification(
        name="uspto",
        instruction=(
            "Work out one step of retrosynthesis. Given the type of a reaction and its product in SMILES, "
            "give the reactants in SMILES, joined by dots and without atom maps."
        ),
        train=train,
        search=search,
        test=test,
        rule=grading.reactants,
        notes=[
            "uspto: no search or test answer occurs in training. As in the paper, SMILES are compared as "
            "text, so another spelling of the right molecule counts as wrong."
        ],
    )


def helpdesk() -> Task:
    """One of 20 queues for a message to an office's IT helpdesk; model-written, and bundled."""
    columns = {name: [name] for name in ("subject", "text", "label")}
    rows = read_table(Path(__file__).with_name("helpdesk.tsv"), columns)
    tickets = [(f"{row['subject']}\n{row['text']}", row["label"]) for row in rows]
    pool = examples(
        "ticket", sorted(tickets, key=digest)
    )  # the file is sorted by label, and ids must not tell
    train, search, test = split_examples(pool, [9, 3, 6])
    return Classification(
        name="helpdesk",
        instruction="An employee writes to the IT helpdesk. Name the queue that should get the message.",
        train=train,
        search=search,
        test=test,
        labels=labels_of(train),
        rule=grading.label,
        notes=["helpdesk: the texts and labels are model-written. It is not one of the paper's tasks."],
    )


def paper_splits(folder: str, pair: Callable[[dict[str, Any]], tuple[str, str]]) -> list[list[Example]]:
    """Train, search and test, in the files' order. The paper's validation split is the search split."""
    files = {"train": "train.jsonl", "search": "val.jsonl", "test": "test.jsonl"}
    return [
        examples(split, ((text.strip(), label) for text, label in map(pair, pinned_records(folder, file))))
        for split, file in files.items()
    ]
