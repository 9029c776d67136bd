"""Joins the Ray cluster that the user has started. It never starts one."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import ReproError

# Ray reads these as it is imported. Under `uv run` it would upload the working folder, data and all.
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")

try:
    import ray
except ModuleNotFoundError:
    raise ReproError(
        'the ray executor needs the `ray` extra: run `pip install ".[ray]"` in a checkout, on every node'
    ) from None

__all__ = ["connected", "ray"]

START = "run `ray start --head --disable-usage-stats` here, or join a cluster with `ray start --address`"


@contextmanager
def connected() -> Iterator[None]:
    """A connection that the caller made is used, and left open."""
    if ray.is_initialized():
        yield
        return
    address = _live_address()
    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        try:
            ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
        except ray.exceptions.AuthenticationError:
            raise ReproError("Ray needs the cluster's token: point RAY_AUTH_TOKEN_PATH at its file") from None
        except (ConnectionError, ValueError, RuntimeError) as error:
            reason = " ".join(str(error).split())
            raise ReproError(f"cannot join the Ray cluster at {address}: {reason}") from None
        finally:
            if threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, on_terminate)  # Ray puts its own in place
        yield
    finally:
        ray.shutdown()


def _live_address() -> str:
    """Ray itself would try for minutes to reach a cluster that has gone."""
    from ray._private.services import get_ray_address_from_environment

    try:
        address: str = get_ray_address_from_environment("auto", None)
    except ConnectionError:
        raise ReproError(f"no Ray cluster is running; {START}") from None
    host, _, port = address.rpartition(":")
    if "://" in host or not port.isdecimal():  # given "local", Ray would start a cluster
        raise ReproError(f"RAY_ADDRESS must be the HOST:PORT of a running cluster; unset it and {START}")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except (OSError, OverflowError):
        raise ReproError(f"no Ray cluster answers at {address}; {START}") from None
    return address
