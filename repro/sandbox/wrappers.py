"""The back ends that are programs: each turns a policy into the start of a command line."""

import json
import os
import shutil
from pathlib import Path

from .policy import PROC, Policy

# There is no /proc inside, so the score is raised on the way in.
_FIRST_FOR_OOM = ["/bin/sh", "-c", '{ echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null; exec "$@"', "sh"]


def bubblewrap(policy: Policy, cwd: Path) -> list[str]:
    program = shutil.which("bwrap")
    if not program:
        raise FileNotFoundError("bwrap is not installed")
    command = [*_FIRST_FOR_OOM, program, "--unshare-all", "--cap-drop", "ALL", "--die-with-parent"]
    if policy.network:
        command += ["--share-net"]
    mounts: dict[Path, list[str]] = {path: ["--tmpfs", str(path)] for path in policy.hidden}
    for option, paths in (("--ro-bind", policy.readable), ("--bind", policy.writable)):
        for path in paths:
            source = path.resolve()
            mounts[source] = ["--dev-bind" if source.is_char_device() else option, str(source), str(source)]
            if path != source and not policy.exposes(path.parent):
                mounts[path] = ["--symlink", str(source), str(path)]
    mounts[Path(os.devnull)] = ["--dev-bind", os.devnull, os.devnull]
    if policy.programs:
        mounts[PROC] = ["--proc", str(PROC), "--remount-ro", str(PROC)]
        for name, target in {"fd": "fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2"}.items():
            mounts[Path("/dev", name)] = ["--symlink", f"/proc/self/{target}", f"/dev/{name}"]
    links = [path for path, mount in mounts.items() if mount[0] == "--symlink"]
    for path in sorted(mounts):
        if not any(link in path.parents for link in links):
            command += mounts[path]
    for path in [*(path for path, mount in mounts.items() if mount[0] == "--tmpfs"), Path("/")]:
        command += ["--remount-ro", str(path)]
    return [*command, "--chdir", str(cwd), "--"]


def seatbelt(policy: Policy) -> list[str]:
    """For macOS. This profile has never been run: only the self-test vouches for it."""
    rules = [
        "(version 1) (deny default)",
        "(allow process-fork process-exec sysctl-read file-read-metadata)",
        "(allow signal process-info* (target same-sandbox))",
        '(allow file-read* (literal "/") (subpath "/System/Volumes/Preboot/Cryptexes") (subpath "/dev/fd"))',
        '(allow file-read* file-write-data (literal "/dev/null"))',
    ]
    access = dict.fromkeys(policy.hidden, "deny file-read-data")
    access |= {path.resolve(): "allow file-read* file-map-executable" for path in policy.readable}
    access |= {path.resolve(): "allow file-read* file-write*" for path in policy.writable}
    # The last rule that matches decides, so deeper paths come later.
    rules += [f"({access[p]} (subpath {json.dumps(str(p), ensure_ascii=False)}))" for p in sorted(access)]
    if policy.network:
        rules += [
            '(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))',
            '(allow system-socket) (allow mach-lookup (global-name "com.apple.trustd.agent"))',
        ]
    return ["/usr/bin/sandbox-exec", "-p", "\n".join(rules)]
