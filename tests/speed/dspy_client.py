"""The peer's side of calls.py: dspy.Evaluate with 8 shots and 64 threads. Run by the peers' interpreter."""

import csv
import sys
from pathlib import Path

import dspy

url, folder = sys.argv[1], Path(sys.argv[2])


def read(split):
    with (folder / f"{split}.csv").open(newline="", encoding="utf-8") as file:
        return [dspy.Example(**row).with_inputs("text") for row in csv.DictReader(file)]


train = read("train")
labels = "; ".join(sorted({example.label for example in train}))
dspy.configure(lm=dspy.LM("openai/mock", model_type="chat", api_base=url, api_key="made-up", cache=False))
program = dspy.Predict(dspy.Signature("text -> label", f"Classify the text as one of: {labels}"))
program.demos = train[:8]
dspy.Evaluate(devset=read("val"), metric=lambda gold, said: gold.label == said.label, num_threads=64)(program)
