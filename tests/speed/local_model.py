"""Times the local model against transformers' `generate`, one prompt at a time in float32.

    python tests/speed/local_model.py --peer PYTHON [--examples 100] [--shots N]

PYTHON is an interpreter that has torch and transformers. The prompts are those of the default study:
the instruction and labels, one to five retrieved examples as chat turns, and 16 tokens to answer in.
`--shots` puts the same N examples in every prompt instead. Neither side's loading is timed.
"""

import argparse
import asyncio
import json
import os
import resource
import subprocess
import sys
import tempfile
import time

MAX_TOKENS = 16
WARM_UP = [{"role": "user", "content": "Hello"}]


def prompts(task_name, examples, shots):
    from importlib.metadata import entry_points

    from sklearn.feature_extraction.text import TfidfVectorizer

    task = entry_points(group="repro.tasks")[task_name].load()()
    train, queries = list(task.train), list(task.search)
    queries += train[: max(0, examples - len(queries))]
    labels = "; ".join(sorted({example.target for example in train}))
    system = f"{task.instruction}\nThe possible answers are: {labels}\nReply with the answer alone."
    vectors = TfidfVectorizer().fit([example.input for example in train])
    memory = vectors.transform([example.input for example in train])
    for n, query in enumerate(queries[:examples]):
        nearness = (memory @ vectors.transform([query.input]).T).toarray().ravel()
        nearest = [train[i] for i in nearness.argsort() if train[i] is not query]
        messages = [{"role": "system", "content": system}]
        for shown in train[-shots:] if shots else nearest[-(1 + n * 5 // examples) :]:
            messages += [
                {"role": "user", "content": shown.input},
                {"role": "assistant", "content": shown.target},
            ]
        yield [*messages, {"role": "user", "content": query.input}]


def ours(model_id, chats):
    from repro.loop import together, wait
    from repro.models import open_model
    from repro.models.local.store import converted
    from repro.models.spec import ModelSpec
    from repro.models.types import Request

    spec = ModelSpec(name=f"local/{model_id}")
    models = converted(spec).parent
    with tempfile.TemporaryDirectory() as empty_cache:
        os.environ["REPRO_CACHE"] = empty_cache
        os.symlink(models, f"{empty_cache}/models")  # noqa: PTH211
        model = open_model(spec)
        wait(model.complete(Request(messages=WARM_UP, max_tokens=1, temperature=0)))
        requests = [Request(messages=chat, max_tokens=MAX_TOKENS, temperature=0) for chat in chats]

        async def in_turn():
            slots = asyncio.Semaphore(model.concurrency)

            async def one(request):
                async with slots:
                    return await model.complete(request)

            return await together(map(one, requests))

        began, cpu = time.perf_counter(), time.process_time()
        replies = wait(in_turn())
        timing = {"seconds": time.perf_counter() - began, "cpu": time.process_time() - cpu}
        wait(model.close())
    tokens = sum(reply.usage.input_tokens for reply in replies) / len(replies)
    return {"answers": [reply.text for reply in replies], "tokens": tokens, **timing}


def peer(model_id, chats):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(model_id)
    model = AutoModelForCausalLM.from_pretrained(model_id, dtype=torch.float32)

    def answer(chat):
        inputs = tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, return_tensors="pt", return_dict=True
        )
        output = model.generate(**inputs, max_new_tokens=MAX_TOKENS, do_sample=False)
        return tokenizer.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)

    answer(WARM_UP)
    began, cpu = time.perf_counter(), time.process_time()
    answers = [answer(chat) for chat in chats]
    return {"answers": answers, "seconds": time.perf_counter() - began, "cpu": time.process_time() - cpu}


def show(name, result):
    count = len(result["answers"])
    print(f"{name}: {result['seconds'] / count:.3f} s a prompt ({result['cpu'] / count:.3f} s of CPU)")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peer", metavar="PYTHON")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--task", default="symptom2disease")
    parser.add_argument("--examples", type=int, default=100)
    parser.add_argument("--shots", type=int, default=0)
    parser.add_argument("--as-peer", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.as_peer:
        print(json.dumps(peer(args.model, json.load(sys.stdin))))
        return 0

    chats = list(prompts(args.task, args.examples, args.shots))
    mine = ours(args.model, chats)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"{len(chats)} prompts of {mine['tokens']:.0f} tokens on average; peak memory {peak:.0f} MB")
    show("repro", mine)
    if not args.peer:
        return 0
    command = [args.peer, __file__, "--as-peer", "--model", args.model]
    printed = subprocess.run(command, input=json.dumps(chats), stdout=subprocess.PIPE, text=True, check=True)
    theirs = json.loads(printed.stdout.splitlines()[-1])
    show("transformers", theirs)
    same = sum(a == b for a, b in zip(mine["answers"], theirs["answers"], strict=True))
    print(f"ratio {theirs['seconds'] / mine['seconds']:.2f}x; {same} of {len(chats)} answers are the same")
    return int(same < len(chats))


if __name__ == "__main__":
    sys.exit(main())
