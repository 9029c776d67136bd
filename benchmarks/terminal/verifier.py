"""Runs a task's tests after the agent has stopped, and decides whose fault it is if they give no verdict."""

import json
import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from repro import Grade, WorldFault

from .environment import Environment, Outcome
from .folder import checksums, contents
from .output import last_line

VERSION = 1
DECOY = Path(__file__).with_name("decoy")
SHOWN_CHARACTERS = 8000

# /logs/verifier leads to this descriptor of whichever process looks. So the verifier's processes, which
# inherit it, reach the results, and a process that the agent left running reaches nothing.
_RESULTS = 217

_CLEAR = """mkdir -p /tests; [ ! -L /tests ] || { rm /tests; mkdir /tests; }
rm -rf /tests/* /tests/.[!.]* /tests/..?*
rm -rf /conftest.py /pytest.ini /.pytest.ini /pytest.toml /.pytest.toml /tox.ini /setup.cfg /pyproject.toml"""
_PREPARE = """[ -d /logs ] && [ ! -L /logs ] || {{ rm -f /logs; mkdir /logs; }}
mkdir -m 777 {results}; chmod +x /tests/test.sh
rm -rf /logs/verifier; ln -sT /proc/self/fd/{descriptor} /logs/verifier"""
_TEST = "exec {descriptor}<{results} </dev/null; /tests/test.sh"
_COLLECT = """cd {results} || exit
for name in reward.txt reward.json; do
    [ -f $name ] && echo "$name $(head -c 9999 $name | tr '\\r\\n' '  ')"
done
[ -s ctrf.json ] && echo "ctrf.json written"
cd /tests && find . -type f \\( -name '*.sh' -o -name '*.py' \\) -exec sha256sum {{}} +"""

_TOOL_FAILURE = re.compile(
    r"\b(?:uvx?|pytest|pip3?|curl): (?:command )?not found|No module named '?pytest\b"
    r"|^E: (?:Failed to fetch|Unable to (?:fetch|locate package))|^error: Failed to (?:download|fetch)"
    r"|^ERROR: No matching distribution found",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Verdict:
    reward: float | None
    output: str
    trouble: str = ""  # why the reward, if there is one, says nothing about the agent's work


def grade(environment: Environment, fresh: Callable[[], Environment]) -> Grade:
    """The score of what the agent left in `environment`. `fresh` makes an untouched one."""
    task = environment.task
    environment.seal()
    verdict = _test(environment, task.path / "tests")
    if verdict.trouble:
        # The agent is to blame only if the tests work without it, and then fail again with it.
        with fresh() as untouched:
            untouched.seal()
            control = _test(untouched, task.path / "tests")
        if control.trouble:
            cause = f"{control.trouble}: {last_line(control.output)}"
            raise WorldFault(f"the tests of {task.name} fail even in an untouched environment ({cause})")
        verdict = _test(environment, task.path / "tests")
    shown = verdict.output[-SHOWN_CHARACTERS:].strip()
    if verdict.trouble or verdict.reward is None:
        return Grade(
            0, f"Reward 0: {verdict.trouble}, though they work in an untouched environment.\n{shown}"
        )
    if verdict.reward and _test(environment, DECOY).reward:
        return Grade(0, "Reward 0: after the agent's changes, a test that must fail was reported as passed.")
    return Grade(verdict.reward, f"Reward {verdict.reward:g}.\n{shown}".strip())


def _test(environment: Environment, tests: Path) -> Verdict:
    phase = environment.task.verifier
    names = {"results": f"{environment.private}/.{secrets.token_hex(8)}", "descriptor": _RESULTS}
    copied = environment.copy_in({"/tests": tests}, before=_CLEAR, after=_PREPARE.format(**names))
    if copied.exit_code:
        return Verdict(None, copied.output, "the tests could not be copied in")
    ran = environment.run(_TEST.format(**names), phase.timeout_sec, user=phase.user, env=phase.env)
    if ran.timed_out:
        return Verdict(None, ran.output, f"the tests did not end within {phase.timeout_sec:g} s")
    return _judge(tests, ran, environment.run(_COLLECT.format(**names), 60, user="0"))


def _judge(tests: Path, ran: Outcome, collected: Outcome) -> Verdict:
    found = dict(line.partition(" ")[::2] for line in collected.output.split("\n"))
    scripts = [path for path in contents(tests) if path.suffix in (".sh", ".py") and path.is_file()]
    source = "\n".join(path.read_text(errors="replace") for path in scripts)
    # A reward file that the tests never name was written by the code that they test.
    kinds = [name for name in ("reward.json", "reward.txt") if name in source] or [
        "reward.json",
        "reward.txt",
    ]
    reward = next((parse_reward(found[name]) for name in kinds if name in found), None)
    trouble = ""
    if reward is None:
        trouble = "the tests wrote no reward from 0 to 1"
    elif altered := _altered(tests, collected.output):
        trouble = f"the tests were altered while they ran ({altered})"
    elif "ctrf.json" in found:
        pass  # pytest ran to its end, whatever else was printed
    elif re.search(r"^[^#\n]*--ctrf[ =]/logs/verifier/ctrf\.json", source, re.MULTILINE):
        trouble = "the tests never reached the end of pytest"
    elif not reward and _TOOL_FAILURE.search(ran.output):
        trouble = "the tests could not install or find their tools"
    return Verdict(reward, ran.output, trouble)


def _altered(tests: Path, listing: str) -> str | None:
    """A script under /tests that is not as we copied it, or a hook that has appeared beside them."""
    shipped = checksums(tests)
    for checksum, name in re.findall(r"^([0-9a-f]{64})  \./(.*)$", listing, re.MULTILINE):
        if shipped.get(name, None if name == "conftest.py" else checksum) != checksum:
            return str(name)
    return None


def parse_reward(text: str) -> float | None:
    """The number in a reward file: alone, under the name `reward`, or as the only one that has a name."""
    try:
        value = json.loads(text) if text.lstrip().startswith("{") else {"reward": text}
        (number,) = [value["reward"]] if "reward" in value else value.values()
        return float(number) if 0 <= float(number) <= 1 else None
    except (ValueError, TypeError, OverflowError, RecursionError):
        return None
