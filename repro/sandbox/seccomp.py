"""System-call filters for what file rules cannot say, as classic BPF for x86-64 and aarch64."""

import errno
import os
import platform
import signal
import socket
import struct
from collections.abc import Iterable

from .policy import Policy

OWN_PID = 0x7EADBEEF
"""Stands in `sealed()` for the process id, which each fork fills in."""

_ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}

# Each call's number on x86-64 and on aarch64, which lacks the oldest ones.
_Calls = dict[str, tuple[int, int | None]]
# fmt: off
_NEVER: _Calls = {
    "ptrace": (101, 117), "process_vm_readv": (310, 270), "process_vm_writev": (311, 271),
    "unshare": (272, 97), "setns": (308, 268), "mount": (165, 40), "chroot": (161, 51), "bpf": (321, 280),
    "perf_event_open": (298, 241), "userfaultfd": (323, 282), "truncate": (76, 45), "syslog": (103, 116),
    "add_key": (248, 217), "request_key": (249, 218), "keyctl": (250, 219), "ioprio_set": (251, 30),
    "shmget": (29, 194), "shmat": (30, 196), "shmctl": (31, 195), "semget": (64, 190), "semop": (65, 193),
    "semtimedop": (220, 192), "semctl": (66, 191), "msgget": (68, 186), "msgsnd": (69, 189),
    "msgrcv": (70, 188), "msgctl": (71, 187), "mq_open": (240, 180), "mq_unlink": (241, 181),
    "io_uring_setup": (425, 425), "pidfd_getfd": (438, 438), "tkill": (200, 130),
    "rt_sigqueueinfo": (129, 138), "rt_tgsigqueueinfo": (297, 240),
}
_ATTRIBUTES: _Calls = {
    "chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53), "fchmodat2": (452, 452),
    "chown": (92, None), "fchown": (93, 55), "lchown": (94, None), "fchownat": (260, 54),
    "utime": (132, None), "utimes": (235, None), "futimesat": (261, None), "utimensat": (280, 88),
    "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7),
    "removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16),
}
_ON_ONESELF: _Calls = {
    "prlimit64": (302, 261), "sched_setaffinity": (203, 122), "sched_setparam": (142, 118),
    "sched_setscheduler": (144, 119), "sched_setattr": (314, 274),
}
_NUMBERS: _Calls = _NEVER | _ATTRIBUTES | _ON_ONESELF | {
    "socket": (41, 198), "socketpair": (53, 199), "execve": (59, 221), "execveat": (322, 281),
    "setsid": (112, 157), "setpgid": (109, 154), "fork": (57, None), "vfork": (58, None), "clone": (56, 220),
    "clone3": (435, 435), "kill": (62, 129), "tgkill": (234, 131), "pidfd_send_signal": (424, 424),
    "prctl": (157, 167), "fcntl": (72, 25), "ioctl": (16, 29), "setpriority": (141, 140),
    "open": (2, None), "openat": (257, 56), "openat2": (437, 437),
}
# fmt: on
_NEWEST_KNOWN = 462  # later calls, such as setxattrat, and the x32 numbers are answered "no such call"

_LOAD, _AND, _IF_EQUAL, _IF_GREATER, _RETURN = 0x20, 0x54, 0x15, 0x25, 0x06
_ALLOW, _KILL, _PRETEND = 0x7FFF0000, 0x80000000, 0x50000
_REFUSE, _ABSENT = _PRETEND | errno.EPERM, _PRETEND | errno.ENOSYS
_WORD = 0xFFFFFFFF

_CLONE_THREAD, _CLONE_PARENT_OR_NAMESPACES = 0x10000, 0x7E028000
_SET_OWNER = (8, 15)  # F_SETOWN and F_SETOWN_EX aim a signal at any process
# TIOCSTI, FIOSETOWN, SIOCSPGRP, FS_IOC_SETFLAGS, FS_IOC_FSSETXATTR
_IOCTLS = (0x5412, 0x8901, 0x8902, 0x40086602, 0x401C5820)
_PR_SET_PDEATHSIG = 1

_Code = list[bytes]


def supported() -> bool:
    return platform.system() == "Linux" and platform.machine() in _ARCHITECTURES


def confined(policy: Policy, shared_pids: bool) -> bytes:
    """The filter for a whole sandbox. Without `shared_pids`, our process id may be a fork's inside."""
    # Ordinary tools stop if they cannot set a mode or start a process group, so to them these calls succeed
    # and do nothing. No process can leave the group that is killed at the end.
    inert = _return(_PRETEND if policy.programs else _REFUSE)
    families = (socket.AF_INET, socket.AF_INET6) if policy.network else ()
    # Before its third version, Landlock lets a file that is opened for reading be truncated.
    truncating = ([os.O_TRUNC], _return(_REFUSE), _return(_ALLOW), os.O_TRUNC | os.O_ACCMODE)
    rules = {
        **dict.fromkeys(_NEVER, _return(_REFUSE)),
        **dict.fromkeys([*_ATTRIBUTES, "setsid", "setpgid", "setpriority"], inert),
        **dict.fromkeys(_ON_ONESELF, _only(0, [0])),
        **dict.fromkeys(
            ["clone3", "openat2"], _return(_ABSENT)
        ),  # their arguments are out of a filter's sight
        "clone": _only(0, [0], _CLONE_PARENT_OR_NAMESPACES),
        "socket": _only(0, families),
        # One end of a datagram pair could still write to any socket that has a path.
        "socketpair": _only(1, [socket.SOCK_STREAM, socket.SOCK_SEQPACKET], 0xF),
        "open": _branch(1, *truncating),
        "openat": _branch(2, *truncating),
        "fcntl": _except(1, _SET_OWNER),
        "ioctl": _except(1, _IOCTLS),
        "prctl": _branch(0, [_PR_SET_PDEATHSIG], _only(1, [signal.SIGKILL]), _return(_ALLOW)),
    }
    if shared_pids:
        # Where Landlock has no scopes, this is all that stands between the worker and other processes.
        rules |= {"kill": _except(0, [-1, os.getpid(), -os.getpgrp()]), "tgkill": _except(0, [os.getpid()])}
    if not policy.programs:
        rules |= dict.fromkeys(["execve", "execveat"], _return(_REFUSE))
    return _program(rules)


def sealed() -> bytes:
    """The further filter for one example's fork: threads but no processes, and signals to itself alone."""
    return _program(
        {
            **dict.fromkeys(["fork", "vfork", "pidfd_send_signal"], _return(_REFUSE)),
            **dict.fromkeys(["kill", "tgkill"], _only(0, [OWN_PID])),
            "clone": _only(0, [_CLONE_THREAD], _CLONE_THREAD),
        }
    )


def _program(rules: dict[str, _Code]) -> bytes:
    machine = platform.machine()
    code = [_op(_LOAD, 4), _op(_IF_EQUAL, _ARCHITECTURES[machine], 1), *_return(_KILL)]
    code += [_op(_LOAD, 0), _op(_IF_GREATER, _NEWEST_KNOWN, 0, 1), *_return(_ABSENT)]
    for name, verdict in rules.items():
        if (number := _NUMBERS[name][machine == "aarch64"]) is not None:
            code += [_op(_IF_EQUAL, number, 0, len(verdict)), *verdict]
    return b"".join(code + _return(_ALLOW))


def _only(argument: int, values: Iterable[int], mask: int = _WORD) -> _Code:
    return _branch(argument, values, _return(_ALLOW), _return(_REFUSE), mask)


def _except(argument: int, values: Iterable[int]) -> _Code:
    return _branch(argument, values, _return(_REFUSE), _return(_ALLOW))


def _branch(argument: int, values: Iterable[int], then: _Code, otherwise: _Code, mask: int = _WORD) -> _Code:
    """Runs `then` if the low word of the call's argument, under the mask, is one of `values`."""
    code = [_op(_LOAD, 16 + 8 * argument), _op(_AND, mask)]
    for value in values:
        code += [_op(_IF_EQUAL, value, 0, len(then)), *then]
    return code + otherwise


def _return(verdict: int) -> _Code:
    return [_op(_RETURN, verdict)]


def _op(code: int, operand: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", code, skip_if_true, skip_if_false, operand & _WORD)
