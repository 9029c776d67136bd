"""Finds tasks, domains and optimizers by name. Built-ins are entry points, just as a stranger's are."""

import importlib
import inspect
import sys
import traceback
from collections.abc import Callable, Mapping
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from .errors import ReproError, unknown
from .storage import digest


@cache
def installed(kind: str) -> dict[str, EntryPoint]:
    """`kind` is "task", "domain", "optimizer" or "command"."""
    return {entry.name: entry for entry in entry_points(group=f"repro.{kind}s")}


def is_reference(name: str) -> bool:
    """Whether it has the form `file.py`, `file.py:name` or `module:name`."""
    place, _, attribute = name.rpartition(":")
    return name.endswith(".py") or (attribute.isidentifier() and place not in ("", "hf"))


def load(kind: str, name: str) -> Any:
    """An installed plug-in, or a reference, whose attribute is by default `optimize` or `task`."""
    if name in installed(kind):
        return installed(kind)[name].load()
    if not is_reference(name):
        raise unknown(kind, name, installed(kind))
    default = "optimize" if kind == "optimizer" else kind
    place, attribute = (name, default) if name.endswith(".py") else name.rsplit(":", 1)
    module = import_place(place)
    if not hasattr(module, attribute):
        own = [key for key, value in vars(module).items() if callable(value)]
        raise ReproError(f"{place}: {unknown('function', attribute, own)}")
    return getattr(module, attribute)


def import_place(place: str) -> ModuleType:
    """Imports a module or a file. A file can import those beside it."""
    file = Path(place).absolute()
    if place.endswith(".py") and not file.is_file():
        raise missing_file(file, ".py")
    try:
        return _import_file(file) if place.endswith(".py") else importlib.import_module(place)
    except Exception as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)
        ]
        where = f"{place}, line {lines[-1]}" if lines else place
        raise ReproError(f"{where}: {type(error).__name__}: {error}") from error


def _import_file(file: Path) -> ModuleType:
    text = file.read_bytes()
    name = f"repro_plugin_{digest([str(file), text.hex()])[:12]}"
    if name not in sys.modules:
        if str(file.parent) not in sys.path:
            sys.path.append(str(file.parent))
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(file)
        try:
            exec(compile(text, file, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def missing_file(path: Path, suffix: str = "") -> ReproError:
    beside = [file.name for file in path.parent.glob(f"*{suffix}")]
    return ReproError(f"{unknown('file', path.name, beside)} (in {path.parent})")


def require_options(function: Callable[..., Any], options: Mapping[str, Any], owner: str, given: int) -> None:
    """Raises `ReproError` unless `function` takes `given` positional arguments and then `options`."""
    signature = inspect.signature(function)
    parameters = list(signature.parameters.values())[given:]
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        for name in options.keys() - (names := [parameter.name for parameter in parameters]):
            raise ReproError(
                f"{owner}: {unknown('setting', name, names)}" + ("" if names else "; it has none")
            )
    try:
        signature.bind(*[None] * given, **options)
    except TypeError as error:
        raise ReproError(f"{owner}: {error}") from None


def summary(plugin: object) -> str:
    """The first line of its docstring, or for an optimizer of its module's."""
    own = None if getattr(plugin, "__name__", "") == "optimize" else inspect.getdoc(plugin)
    return (own or inspect.getdoc(inspect.getmodule(plugin)) or "").partition("\n")[0]
