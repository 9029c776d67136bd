"""How the user's own Python files reach a worker. Installed packages must be there already."""

import importlib.abc
import importlib.util
import site
import sys
import sysconfig
import threading
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from .link import Link


def is_own(name: str, file: object) -> bool:
    if name.partition(".")[0] in ("repro", "__main__") or not (
        isinstance(file, str) and file.endswith(".py")
    ):
        return False
    installed = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return not file.startswith(tuple(f"{folder}/" for folder in installed))


def own_modules() -> list[ModuleType]:
    """Those that have been imported. What an optimizer uses of them is pickled by value."""
    modules = [module for module in list(sys.modules.values()) if type(module) is ModuleType]
    return [m for m in modules if m.__name__ in sys.modules and is_own(m.__name__, vars(m).get("__file__"))]


def own_source(name: str) -> tuple[str, bytes] | None:
    """The file and the text of one of the user's modules."""
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return None
    if not (spec and spec.origin and is_own(name, spec.origin)):
        return None
    return spec.origin, Path(spec.origin).read_bytes()


class DriverImporter(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Fetches what an optimizer imports as it runs, if the worker lacks it."""

    def __init__(self, link: Link) -> None:
        self._link, self._thread = link, threading.current_thread()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if threading.current_thread() is not self._thread or not (found := self._link.ask("module", name)):
            return None
        file, source = found
        return ModuleSpec(
            name, self, origin=file, loader_state=source, is_package=file.endswith("/__init__.py")
        )

    def exec_module(self, module: ModuleType) -> None:
        spec = module.__spec__
        assert spec and spec.origin
        module.__file__ = spec.origin
        exec(compile(spec.loader_state, spec.origin, "exec", dont_inherit=True), vars(module))
