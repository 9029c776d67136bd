"""The nine data sets of the paper's Table 5, which no search sees.

The paper gives no sizes; its figures fit 150 test examples a set. Every task takes the options `train_size`,
`search_size` and `test_size`. As in the authors' code, draws are balanced over the labels.
"""

import csv
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest

from repro import Example, ReproError, Task, input_key, read_table, subsample

from . import grading
from .pinned import pinned_file, pinned_records
from .task import Classification, examples, labels_of, shuffled
from .tasks import paper_splits

Pairs = Iterable[tuple[str, str]]


def finer(*, train_size: int = 200, search_size: int = 100, test_size: int = 100) -> Task:
    """The XBRL tag of a number in a company's filing, on the paper's exact splits."""
    _require_sizes(train_size, search_size, test_size)
    train, search, test = paper_splits("finer", lambda row: (row["question"], row["target"]))
    return Classification(
        name="finer",
        instruction="A sentence from a company's financial filing holds a number. Name its US GAAP XBRL tag.",
        train=subsample(train, train_size),
        search=subsample(search, search_size),
        test=subsample(test, test_size),
        labels=labels_of(train),
        rule=grading.tag,
        notes=["finer: the 12 tags that this split uses are listed, where the paper's prompt lists all 139."],
    )


def _balanced_task(
    name: str, instruction: str, read: Callable[[str], Pairs], dev: str | None
) -> Callable[..., Task]:
    """`read` gives a published split. Without a `dev` split, the search split comes out of `train`."""

    def load(*, train_size: int = 200, search_size: int = 50, test_size: int = 150) -> Task:
        _require_sizes(train_size, search_size, test_size)
        pool = examples("train", read("train"))
        test = _balanced(examples("test", read("test")), test_size, without=[])
        search = _balanced(examples("dev", read(dev)) if dev else pool, search_size, without=test)
        return Classification(
            name=name,
            instruction=instruction,
            train=_balanced(pool, train_size, without=[*search, *test]),
            search=search,
            test=test,
            labels=labels_of(pool),
            rule=grading.label,
            notes=[f"{name}: a label-balanced draw of {len(test)} test examples, not the paper's own draw."],
        )

    load.__doc__ = instruction
    return load


def _balanced(pool: Sequence[Example], size: int, without: Sequence[Example]) -> list[Example]:
    """Takes from each label in turn, and never takes a text twice."""
    taken = {input_key(example.input) for example in without}
    by_label = defaultdict(list)
    for example in shuffled(pool):
        if (key := input_key(example.input)) not in taken:
            taken.add(key)
            by_label[example.target].append(example)
    in_turn = [example for turn in zip_longest(*by_label.values()) for example in turn if example]
    return shuffled(in_turn[:size], seed=1)


def _require_sizes(*sizes: int) -> None:
    if not all(isinstance(size, int) and size > 0 for size in sizes):
        raise ReproError(f"train_size, search_size and test_size must be whole numbers above 0, not {sizes}")


def _scicite(split: str) -> Pairs:
    return ((row["text"], row["label"]) for row in pinned_records("scicite", f"{split}.txt"))


def _banking77(split: str) -> Pairs:
    rows = read_table(pinned_file("banking77", f"{split}.csv"), {"text": ["text"], "label": ["category"]})
    return ((row["text"], row["label"]) for row in rows)


def _goemotions(split: str) -> Pairs:
    names = pinned_file("goemotions", "labels.txt").read_text(encoding="utf-8").split()
    with pinned_file("goemotions", f"{split}.tsv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.reader(file, delimiter="\t"))
    return ((text.strip(), names[int(ids)]) for text, ids, _ in rows if "," not in ids)  # one emotion only


def _hub(location: str, label: str = "label") -> Callable[[str], Pairs]:
    def read(split: str) -> Pairs:
        rows = read_table(location, {"text": ["text"], "label": [label]}, optional=["text"], split=split)
        return ((row["text"], row["label"]) for row in rows if row["text"])  # TweetEval has blank tweets

    return read


def _amazon5(split: str) -> Pairs:
    reviews = _hub("hf:SetFit/amazon_reviews_multi_en@ec73b665e4be0f567b69d39425355401cfe0d29b")(split)
    # The data numbers its ratings from 0, and has no names for them.
    return ((text, "1 star" if rating == "0" else f"{int(rating) + 1} stars") for text, rating in reviews)


def _scitail(split: str) -> Pairs:
    location = "hf:allenai/scitail:snli_format@0cc4353235b289165dfde1c7c5d1be983f99ce44"
    columns = {"premise": ["sentence1"], "hypothesis": ["sentence2"], "label": ["gold_label"]}
    return (
        (f"Premise: {row['premise']}\nHypothesis: {row['hypothesis']}", row["label"])
        for row in read_table(location, columns, split=split)
    )


scicite = _balanced_task(
    "scicite",
    "Say why a scientific paper makes this citation: for background, for a method that it uses, "
    "or to compare a result.",
    _scicite,
    dev="dev",
)
amazon5 = _balanced_task(
    "amazon5", "Say how many stars the writer of this product review gave.", _amazon5, dev="validation"
)
financial_phrasebank = _balanced_task(
    "financial-phrasebank",
    "Say how an investor would take this sentence of financial news.",
    _hub("hf:FinanceMTEB/financial_phrasebank@14efe6ac2635395e768682e0b91ce794b50c7ff3", "label_text"),
    dev=None,
)
goemotions = _balanced_task(
    "goemotions", "Name the emotion that this Reddit comment expresses.", _goemotions, dev="dev"
)
banking77 = _balanced_task(
    "banking77", "Name the intent of this message from a bank's customer.", _banking77, dev=None
)
ag_news = _balanced_task(
    "ag-news",
    "Name the topic of this news story.",
    _hub("hf:fancyzhx/ag_news@eb185aade064a813bc0b7f42de02595523103ca4"),
    dev=None,
)
scitail = _balanced_task(
    "scitail", "Say whether the premise entails the hypothesis.", _scitail, dev="validation"
)
tweeteval_hate = _balanced_task(
    "tweeteval-hate",
    "Say whether this tweet is hate speech.",
    _hub("hf:cardiffnlp/tweet_eval:hate@b3a375baf0f409c77e6bc7aa35102b7b3534f8be"),
    dev="validation",
)
