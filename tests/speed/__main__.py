"""`make bench`: runs the timing scripts beside the peers. `make bench PARTS="calls scaling"` runs some.

The peers are installed into build/peers. Run it on a machine that is doing nothing else.
"""

import subprocess
import sys
import venv
from pathlib import Path

PEERS = Path("build/peers")
PEER = str(PEERS / "bin" / "python")
PEER_PACKAGES = ["dspy==3.5.1", "torch==2.13.0", "transformers==5.27.1"]
PARTS = {
    "calls": ["--peer", PEER],
    "scaling": [],
    "commands": [],
    "local_model": ["--peer", PEER],
    "report": [],
    "retrieval": [],
}


def install_peers():
    if not Path(PEER).exists():
        venv.create(PEERS, with_pip=True)
    subprocess.run(
        [PEER, "-m", "pip", "install", "-q", "--disable-pip-version-check", *PEER_PACKAGES], check=True
    )


def main(names):
    for name in set(names) - PARTS.keys():
        return f"there is no part {name!r}; there are {', '.join(PARTS)}"
    if any(PEER in PARTS[name] for name in names):
        install_peers()
    failed = []
    for name in names:
        print(f"\n== {name}", flush=True)
        if subprocess.run([sys.executable, "-m", f"tests.speed.{name}", *PARTS[name]]).returncode:
            failed.append(name)
    print("\nThe terminal trial beside Harbor needs root and Docker; docs/performance.md has its command.")
    return f"failed: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or list(PARTS)))
