import re

TRAIN = [(f"case{n:03}", "yes") for n in range(150)]


class Script:
    """Each edit adds a numbered file. The task model is right only with the second iteration's files."""

    def __init__(self, extra=""):
        self.meta, self.edits, self.rollouts, self.extra = [], [], [], extra

    def __call__(self, prompt):
        if prompt.startswith("A model does"):
            self.meta.append(prompt)
            return f"skill{len(self.meta)}"
        if prompt.startswith("You edit"):
            self.edits.append(prompt)
            return f'<file name="{len(self.edits)}.md">note{len(self.edits)}.</file>{self.extra}'
        self.rollouts.append(prompt)
        return "yes" if notes(prompt) == [1, 2, 3, 4] else "no"


def notes(prompt):
    return sorted(map(int, re.findall(r"note(\d+)\.", prompt)))


def test_each_iteration_writes_one_skill_and_resumes_from_the_best_context(build):
    script = Script()
    build("mce", script, TRAIN)
    assert len(script.meta) == 5 and len(script.rollouts) == 5 * (100 + 30)
    assert [re.search(r"skill(\d)", prompt)[1] for prompt in script.edits] == list("1122334455")
    best = [1, 2, 3, 4]
    assert list(map(notes, script.edits[:4])) == [[], [1], [1, 2], [1, 2, 3]]
    assert list(map(notes, script.edits[4:])) == [best, [*best, 5], best, [*best, 7], best, [*best, 9]]


def test_agents_get_validation_totals_only(build):
    script = Script(extra='<file name="retrieval.json">{"examples": 3}</file>')
    build("mce", script, TRAIN)
    held_back = {prompt.splitlines()[-1] for prompt in script.rollouts[100:130]}
    assert len(held_back) == 30
    assert not held_back & set(re.findall(r"case\d+", "".join(script.meta + script.edits)))
    assert "validation 0%:\nskill1" in script.meta[-1] and "validation 100%:\nskill2" in script.meta[-1]
    assert all(prompt.count(prompt.splitlines()[-1]) == 1 for prompt in script.rollouts)


def test_prediction_is_one_call_with_the_best_context(build):
    harness = build("mce", Script(), TRAIN)
    harness.calls.clear()
    assert harness.predict("new") == "yes" and len(harness.calls) == 1


def test_evolved_retrieval_picks_sections_and_cases(build):
    harness = build("mce", train=[("red apple", "fruit"), ("green leek", "vegetable")])
    harness.files = {"rules.md": "Be brief.", "food.md": "# apple\nsweet\n# leek\nsharp"}
    for settings in (
        '{"always": ["rules.md"], "sections": 1, "examples": 1}',
        "[]",
        '{"sections": "x"}',
        "{",
    ):
        harness.files["retrieval.json"] = settings
        harness.predict("a leek")
    chosen, *whole = (call[0]["content"] for call in harness.calls)
    assert all(part in chosen for part in ("Be brief.", "sharp", "green leek")) and "apple" not in chosen
    assert all("sweet" in prompt and "sharp" in prompt for prompt in whole)


def test_long_cases_are_cut_to_fit_the_agents_prompts(build):
    script = Script()
    train = [(f"{text} {'word ' * 200}", label) for text, label in TRAIN[:20]]
    build("mce", script, [*train, ("word " * 5000, "yes")], window=2000, limit=9000)
    assert len(script.meta) == len(script.edits) == 5
