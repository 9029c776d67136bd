import json
import sys
from pathlib import Path

from versions import meets, newest

index = json.loads(Path(sys.argv[1]).read_text())
chosen = {}
visiting = set()


def visit(package, constraint):
    if package in visiting:
        sys.exit("cycle")
    if package in chosen:
        if not meets(chosen[package], constraint):
            sys.exit("conflict")
        return
    version = newest(index[package], constraint)
    if version is None:
        sys.exit("missing")
    visiting.add(package)
    for dependency, wanted in index[package][version].items():
        visit(dependency, wanted)
    chosen[package] = version
    print(package, version)


visit(sys.argv[2], "*")
