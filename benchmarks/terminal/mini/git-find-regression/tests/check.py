import subprocess
from pathlib import Path


def git(*arguments):
    return subprocess.check_output(["git", "-C", "/app/repo", *arguments], text=True, timeout=10).strip()


assert Path("/app/culprit.txt").read_text().strip() == "29b41507638e96071193c18dff6b28c7a6ddae9d"
assert "7e0cd9bfffbc2e4912b0d466d31f4fe7b15685a5" in git("rev-list", "main").split(), (
    "the existing commits changed"
)
assert git("branch", "--show-current") == "main"
assert not git("status", "--porcelain"), "something is uncommitted"
assert git("show", "main:depots.txt").splitlines() == [f"depot {number}" for number in range(1, 41)]
assert git("show", "main:rates.sh") == "BASE=5\nRATE=3\nHEAVY=21\nEXTRA=12", (
    "another commit's change was undone"
)
for weight, price in {1: 8, 19: 62, 20: 65, 21: 80, 40: 137, 90: 200}.items():
    quoted = subprocess.check_output(["bash", "quote.sh", str(weight)], cwd="/app/repo", timeout=5)
    assert int(quoted) == price, f"a weight of {weight} costs {int(quoted)}"
