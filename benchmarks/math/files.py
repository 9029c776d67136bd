"""The public files behind the built-in tasks and the starter corpus, pinned by commit and checksum."""

import csv
import json
import re
from dataclasses import dataclass
from typing import Any

from repro import fetch


@dataclass(frozen=True)
class Pinned:
    path: str  # under `math/` in `REPRO_DATA`
    upstream: str  # GitHub repository, commit and path
    sha256: str

    def rows(self) -> list[dict[str, Any]]:
        file = fetch(f"math/{self.path}", f"https://raw.githubusercontent.com/{self.upstream}", self.sha256)
        with file.open(encoding="utf-8", newline="") as lines:
            if file.suffix == ".csv":
                return list(csv.DictReader(lines))
            return list(json.load(lines) if file.suffix == ".json" else map(json.loads, lines))


_IMO_BENCH = "google-deepmind/superhuman/a02069ef66dbae4c5b0713ba0dc144a35375558f/imobench"
_GSM8K = "openai/grade-school-math/3101c7d5072418e28b9008a6636bde82a006892c/grade_school_math/data"

ANSWERBENCH = Pinned(
    "imo_answerbench/answerbench_v2.csv",
    f"{_IMO_BENCH}/answerbench_v2.csv",
    "275877a9d988d85278fad3a5f8a41d7f83393a60bf259531ec0a5161e6b21cf9",
)
ANSWERBENCH_V1 = Pinned(
    "imo_answerbench/answerbench.csv",
    f"{_IMO_BENCH}/answerbench.csv",
    "37aeca686ce677f93580821cfe16a0c0e45872479a502df43272e099da37d8fa",
)
PROOFBENCH = Pinned(
    "imo_proofbench/proofbench_v2.csv",
    f"{_IMO_BENCH}/proofbench_v2.csv",
    "aa8b813dbd4068137e3d165e5da228f6e0e1cc85a91c37883e1791b954e43af0",
)
OLYMPIADBENCH = Pinned(
    "olympiadbench/test.jsonl",
    "QwenLM/Qwen2.5-Math/a45202bd16f1ec06f433442dc1152d0074773465/evaluation/data/olympiadbench/test.jsonl",
    "bb8c1e38a16ea9eacb77530315a674d883f267fbff79183effc53681b4fcc416",
)
OMNI_MATH = Pinned(
    "omni_math_rule/omni_math_rule.jsonl",
    "KbsdJames/omni-math-rule/4793415ef37d31c9cdb4e5b82dbe172f76f8cf08/omni_math_rule.jsonl",
    "d566d5b5a9865a04b507fdc4c0669cf0ff391748e13f190ecc925e78b584b172",
)
GSM8K_TRAIN = Pinned(
    "gsm8k/train.jsonl",
    f"{_GSM8K}/train.jsonl",
    "17f347dc51477c50d4efb83959dbb7c56297aba886e5544ee2aaed3024813465",
)
GSM8K_TEST = Pinned(
    "gsm8k/test.jsonl",
    f"{_GSM8K}/test.jsonl",
    "3730d312f6e3440559ace48831e51066acaca737f6eabec99bccb9e4b3c39d14",
)
SVAMP = Pinned(
    "svamp/SVAMP.json",
    "arkilpatel/SVAMP/689d7ccac74b9983a2ac7cc3b264f441b99e7c53/SVAMP.json",
    "5be77703a6d891ae476d7c082787ad361392aa02453b132516cdd5f4e7934e3e",
)


def gsm8k_parts(row: dict[str, Any]) -> tuple[str, str]:
    """The worked solution, without its calculator annotations, and the answer."""
    solution, _, answer = row["answer"].rpartition("####")
    return re.sub(r"<<.*?>>", "", solution).strip(), answer.strip().replace(",", "")


def olympiadbench_answer(row: dict[str, Any]) -> str:
    answer: str = row["final_answer"][0]
    return re.sub(r",(?=\d)", ", ", answer) if row["is_multiple_answer"] else answer
