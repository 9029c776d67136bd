"""Times one oracle trial beside Harbor's, on the same Docker engine and image.

    bash .ci/containers.sh python tests/speed/terminal_trial.py [--repeats 5]

It needs the `harbor` extra; .ci/containers.sh supplies Docker, Compose and the image. Each side is timed from
its start of a trial to its result, in a process that has made one trial.
"""

import argparse
import asyncio
import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import repro
from repro.benchmarks.terminal import DOMAIN
from repro.testing import ChatServer

TASK = Path(__file__).parents[1] / "benchmarks/terminal/docker_tasks/tally"
TARGET = 0.5  # our time, as a share of Harbor's


def for_harbor(source, folder):
    """A copy of a task that Harbor can run without a registry, on the image that we build for it.

    Harbor's own way to turn off the network pulls an image, so `offline.yaml` beside the copy does it.
    """
    task = DOMAIN.open(source)
    image = task.engine.image(task.folders[source.name])
    copy = shutil.copytree(source, folder / source.name)
    settings = (copy / "task.toml").read_text()
    (copy / "task.toml").write_text(settings.replace("allow_internet = false", f'docker_image = "{image}"'))
    (folder / "offline.yaml").write_text(
        "services:\n  main:\n    network_mode: none\n    pull_policy: never\n"
    )
    return copy


async def harbor_trial(task):
    from harbor.models.trial.config import AgentConfig, EnvironmentConfig, TaskConfig, TrialConfig
    from harbor.trial.trial import Trial

    config = TrialConfig(
        task=TaskConfig(path=task),
        trials_dir=task.with_name("trials"),
        agent=AgentConfig(name="oracle"),
        # By default Harbor also deletes the image, which we keep.
        environment=EnvironmentConfig(extra_docker_compose=[task.with_name("offline.yaml")], delete=False),
    )
    result = await (await Trial.create(config)).run()
    assert result.exception_info is None, result.exception_info
    return result.verifier_result.rewards["reward"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    repeats = parser.parse_args().repeats
    with tempfile.TemporaryDirectory() as folder, ChatServer(lambda body: "unused") as server:
        os.environ.update(REPRO_ENGINE="docker", REPRO_CACHE=f"{folder}/cache")
        os.environ.update(HARBOR_TELEMETRY="0", LITELLM_LOCAL_MODEL_COST_MAP="True")
        copy = for_harbor(TASK, Path(folder))
        sides = {
            "ours": lambda: repro.evaluate("oracle", DOMAIN.open(TASK), server.spec()).score,
            "Harbor": lambda: asyncio.run(harbor_trial(copy)),
        }
        seconds = {name: [] for name in sides}
        for _ in range(repeats + 1):
            for name, trial in sides.items():
                started = time.perf_counter()
                assert trial() == 1, name
                seconds[name].append(time.perf_counter() - started)
    medians = {name: statistics.median(times[1:]) for name, times in seconds.items()}
    for name, (first, *rest) in seconds.items():
        print(
            f"{name}: median {medians[name]:.2f} s ({min(rest):.2f} to {max(rest):.2f}); first {first:.2f} s"
        )
    ratio = medians["ours"] / medians["Harbor"]
    print(f"ratio: {ratio:.2f}, against at most {TARGET}: {'met' if ratio <= TARGET else 'MISSED'}")


if __name__ == "__main__":
    main()
