"""Builds a Landlock rule set in the parent, so that the child has only to adopt it."""

import ctypes
import os
import stat
import struct
import sys
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from .policy import STDLIB, Policy

SCOPED_ABI = 6
"""From this version (Linux 6.12) on, Landlock keeps signals inside the sandbox."""

_CREATE_RULESET, _ADD_RULE = 444, 445
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_MAKE_DEVICES, _TRUNCATE, _IOCTL = 1 << 6 | 1 << 11, 1 << 14, 1 << 15
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL
_RIGHTS_IN_ABI = {1: 13, 2: 14, 3: 15, 4: 15}
_ABSTRACT_SOCKETS_AND_SIGNALS = 3


@cache
def abi() -> int:
    """The kernel's Landlock version, or 0."""
    try:
        return _syscall(_CREATE_RULESET, None, 0, 1) if sys.platform == "linux" else 0
    except OSError:
        return 0


def ruleset(policy: Policy) -> int:
    """A descriptor for `landlock_restrict_self`. The caller closes it."""
    handled = (1 << _RIGHTS_IN_ABI.get(abi(), 16)) - 1
    scopes = _ABSTRACT_SOCKETS_AND_SIGNALS if abi() >= SCOPED_ABI else 0
    attributes = struct.pack("QQQ", handled, 0, scopes)
    read = _READ_FILE | _READ_DIR | (_EXECUTE if policy.programs else 0)
    rules = []
    for root in dict.fromkeys(path.resolve(strict=True) for path in policy.readable):
        rules += [(path, read) for path in _around(root, policy.hidden)]
    rules += [(path, handled & ~_MAKE_DEVICES) for path in policy.writable]
    rules += [(STDLIB, _READ_DIR), (Path(os.devnull), _FILE_RIGHTS & ~_EXECUTE)]
    descriptor = _syscall(_CREATE_RULESET, attributes, len(attributes), 0)
    try:
        for path, rights in rules:
            with suppress(FileNotFoundError):  # a library was upgraded since its folder was listed
                _allow(descriptor, path, rights & handled)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


@lru_cache(maxsize=4096)
def _around(root: Path, hidden: tuple[Path, ...]) -> list[Path]:
    """Covers `root` but for the hidden folders in it: Landlock can only allow, and only whole trees."""
    if not any(str(hole).startswith(f"{root}/") for hole in hidden):
        return [root]
    entries = [root / entry.name for entry in os.scandir(root) if not entry.is_symlink()]
    return [path for entry in entries if entry not in hidden for path in _around(entry, hidden)]


def _allow(descriptor: int, path: Path, rights: int) -> None:
    opened = os.open(path, os.O_PATH)
    try:
        if not stat.S_ISDIR(os.fstat(opened).st_mode):
            rights &= _FILE_RIGHTS
        _syscall(_ADD_RULE, descriptor, 1, struct.pack("=Qi", rights, opened), 0)
    finally:
        os.close(opened)


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _syscall(*arguments: int | bytes | None) -> int:
    result: int = _libc().syscall(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"Landlock: {os.strerror(ctypes.get_errno())}")
    return result
