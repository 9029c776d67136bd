"""Joins the Ray cluster that the user has started. It never starts one."""

import logging
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import ReproError

# Ray reads these as it is imported. Under `uv run` it would upload the working folder, data and all.
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
os.environ.setdefault("RAY_NUM_REDIS_GET_RETRIES", "2")  # or a cluster that has gone takes minutes to miss

try:
    import ray
except ModuleNotFoundError:
    raise ReproError(
        'the ray executor needs the `ray` extra: run `pip install ".[ray]"` in a checkout, on every node'
    ) from None

START = "run `ray start --head --disable-usage-stats` here, or join a cluster with `ray start --address`"


@contextmanager
def connected() -> Iterator[None]:
    """A connection that the caller made is used, and left open."""
    if ray.is_initialized():
        yield
        return
    address = os.environ.get("RAY_ADDRESS") or "auto"
    if address == "local" or "://" in address:
        raise ReproError(f"RAY_ADDRESS must be the HOST:PORT of a running cluster; unset it and {START}")
    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        try:
            ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
        except ray.exceptions.AuthenticationError:
            raise ReproError("Ray needs the cluster's token: point RAY_AUTH_TOKEN_PATH at its file") from None
        except (ConnectionError, ValueError, RuntimeError) as error:
            reason = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
            raise ReproError(f"no Ray cluster to run on ({reason}); {START}") from None
        finally:
            if threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, on_terminate)  # Ray puts its own in place
        yield
    finally:
        ray.shutdown()
