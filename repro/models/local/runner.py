"""Worker threads that carry out the schedule on CTranslate2."""

import atexit
import os
import threading
from pathlib import Path
from typing import Any

from ...errors import ReproError
from .schedule import Ids, Job, Schedule, Step

MOST_WORKERS = 16

_seed_lock = threading.Lock()  # the seed belongs to the process, which may hold several models


class Runner:
    """One copy of the weights and one single-threaded worker a core.

    Threads that share one product wait for each other at every layer, and become several times slower
    as soon as a harness wants a core too.
    """

    def __init__(self, folder: Path, facts: dict[str, Any]) -> None:
        import ctranslate2

        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        workers = min(cores, MOST_WORKERS)
        self._set_seed = ctranslate2.set_random_seed
        self._generator = ctranslate2.Generator(
            str(folder), compute_type="float32", inter_threads=workers, intra_threads=1
        )
        self._end_ids = facts["end_ids"]
        self.schedule = Schedule(
            layers=facts["layers"], width=facts["width"], heads=facts["heads"], workers=workers
        )
        self._changed = threading.Condition()
        self._closed = False
        self._threads = [threading.Thread(target=self._work, daemon=True) for _ in range(workers)]
        for thread in self._threads:
            thread.start()
        atexit.register(self.close)  # a worker that calls back into a finished interpreter aborts it

    def submit(self, job: Job) -> None:
        job.result.set_running_or_notify_cancel()  # from here on, only `abandoned` ends it
        with self._changed:
            self.schedule.waiting.append(job)
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()
        self._generator.unload_model()
        atexit.unregister(self.close)

    def _work(self) -> None:
        while step := self._next():
            try:
                self._carry_out(step)
            except Exception as error:
                with self._changed:
                    failed = step.jobs or self.schedule.waiting
                    self.schedule.waiting = [job for job in self.schedule.waiting if job not in failed]
                for job in failed:
                    if not job.result.done():
                        job.result.set_exception(ReproError(f"the local model failed: {error!r}"))
            with self._changed:
                self.schedule.done(step)
                self._changed.notify_all()

    def _next(self) -> Step | None:
        with self._changed:
            while not self._closed:
                if step := self.schedule.take():
                    return step
                self._changed.wait()
        return None

    def _carry_out(self, step: Step) -> None:
        if step.action == "forget":
            self._generator.unload_model()
            self._generator.load_model()
        elif step.action == "keep":
            self._call(step.prefix, [step.prefix[-1:]], max_length=1)
        elif sampling := step.jobs[0].sampling:
            with _seed_lock:
                self._set_seed(sampling.seed)
                self._generate(
                    step,
                    sampling_topk=0,
                    sampling_topp=sampling.top_p,
                    sampling_temperature=sampling.temperature,
                )
        else:
            self._generate(step)

    def _generate(self, step: Step, **options: Any) -> None:
        outputs: list[list[int]] = [[] for _ in step.jobs]

        def on_token(event: Any) -> bool:
            """Each job is answered as soon as it ends, without waiting for the rest of its batch."""
            job, tokens = step.jobs[event.batch_id], outputs[event.batch_id]
            tokens.append(event.token_id)
            ended = event.token_id in self._end_ids or len(tokens) >= job.max_tokens or job.finished(tokens)
            if ended:
                job.result.set_result(tokens)
            return ended or job.abandoned or self._closed

        rests = [job.prompt[len(step.prefix) :] for job in step.jobs]
        longest = max(len(rest) + job.max_tokens for rest, job in zip(rests, step.jobs, strict=True))
        self._call(step.prefix, rests, max_length=longest, callback=on_token, **options)
        if not self._closed and not all(job.result.done() or job.abandoned for job in step.jobs):
            raise RuntimeError("generation ended before its reply did")

    def _call(self, prefix: Ids, rests: list[Ids], **options: Any) -> None:
        self._generator.generate_batch(
            [_words(rest) for rest in rests],
            static_prompt=_words(prefix) or None,
            include_prompt_in_result=False,
            end_token=self._end_ids,
            **options,
        )


def _words(ids: Ids) -> list[str]:
    return [str(n) for n in ids.tolist()]
