"""Which files a confined process can reach. Every back end enforces the same `Policy`."""

import importlib.util
import os
import re
import sys
import sysconfig
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from ..errors import ReproError

LIBRARIES = ("numpy", "scipy", "scikit-learn", "rank-bm25")
INTERPRETER = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
STDLIB = Path(sysconfig.get_path("stdlib"))
PROC = Path("/proc")

_SHARED_OBJECTS = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/System/Library")
_BASICS = ("/etc/ld.so.cache", "/etc/alternatives", "/dev/urandom", "/dev/random", "/dev/zero")
_TOOLS = (
    *("/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/libexec", "/usr/share", "/usr/local/bin"),
    *("/etc/passwd", "/etc/group", "/etc/nsswitch.conf", "/etc/magic", f"/etc/{STDLIB.name}"),
)
_NETWORK = (
    *("/etc/resolv.conf", "/etc/hosts", "/etc/host.conf", "/etc/gai.conf", "/etc/services"),
    *(
        "/etc/ssl/certs",
        "/etc/ssl/cert.pem",
        "/etc/ssl/openssl.cnf",
        "/etc/pki/ca-trust",
        "/etc/pki/tls/certs",
    ),
)


@dataclass(frozen=True)
class Policy:
    """Paths are absolute and exist. Of `readable` and `hidden`, the deepest one above a file decides."""

    readable: tuple[Path, ...]
    hidden: tuple[Path, ...]
    writable: tuple[Path, ...] = ()
    programs: bool = False
    network: bool = False

    def exposes(self, path: Path) -> Path | None:
        """The listed path through which `path` can be read, if there is one."""
        shown = {root.resolve() for root in self.readable + self.writable}
        path = path.resolve()
        nearest = next((p for p in (path, *path.parents) if p in shown or p in self.hidden), None)
        return nearest if nearest in shown else None


@cache
def libraries() -> dict[str, Path]:
    """The file that defines each top-level module of the harness libraries and of what they require."""
    from importlib import metadata

    found: dict[str, Path] = {}
    pending = list(LIBRARIES)
    while pending:
        name = pending.pop()
        module = "sklearn" if name == "scikit-learn" else name.replace("-", "_")
        if module not in found and (spec := importlib.util.find_spec(module)) and spec.origin:
            found[module] = Path(spec.origin)
            needed = [line for line in metadata.requires(name) or () if "extra" not in line.partition(";")[2]]
            pending += [re.split(r"[^\w.-]", line)[0] for line in needed]
    return found


def library_paths() -> list[Path]:
    """The libraries' folders or single files, and the shared objects that their wheels put beside them."""
    paths = []
    for module, origin in libraries().items():
        top = origin.parent if origin.stem == "__init__" else origin
        paths += [top, top.with_name(f"{'scikit_learn' if module == 'sklearn' else module}.libs")]
    return list(_existing(paths))


@cache
def for_python() -> Policy:
    """The standard library, the harness libraries, and the shared objects that these load."""
    folders = _existing(
        [*_SHARED_OBJECTS, Path(sys.base_prefix, "lib"), Path(sys.base_prefix, sys.platlibdir)]
    )
    compiled = [importlib.util.cache_from_source(str(origin)) for origin in libraries().values()]
    readable = _existing([*folders, STDLIB, INTERPRETER, *_BASICS, *library_paths(), *compiled])
    others = [path for folder in folders for path in folder.glob("python*/*-packages")]
    ours: list[Path | str] = [
        sysconfig.get_path("purelib"),
        sysconfig.get_path("platlib"),
        Path(__file__).parents[1],
    ]
    return Policy(readable, hidden=tuple(dict.fromkeys(p.resolve() for p in _existing([*others, *ours]))))


def for_programs(
    readable: Iterable[Path] = (), writable: Iterable[Path] = (), network: bool = False
) -> Policy:
    """What `for_python` shows, the system's tools, and the listed paths."""
    base = for_python()
    system = _existing([*_TOOLS, *(_NETWORK if network else ())])
    return replace(
        base,
        readable=(*base.readable, *system, *(path.absolute() for path in readable)),
        writable=tuple(path.absolute() for path in writable),
        programs=True,
        network=network,
    )


def require_hidden(path: Path | str) -> None:
    """Raises `ReproError` if confined code could read `path`, which need not exist yet."""
    if root := for_programs(network=True).exposes(Path(path).expanduser()):
        raise ReproError(f"{path} lies under {root}, which model-written code can read; move it elsewhere")


def require_private_folders_hidden() -> None:
    from ..storage import cache_dir

    _require_all_hidden(cache_dir(), os.environ.get("REPRO_DATA"))


@cache
def _require_all_hidden(*paths: Path | str | None) -> None:
    for path in filter(None, paths):
        require_hidden(path)


def _existing(paths: Iterable[Path | str]) -> tuple[Path, ...]:
    return tuple(dict.fromkeys(path for path in map(Path, paths) if os.access(path, os.F_OK)))
