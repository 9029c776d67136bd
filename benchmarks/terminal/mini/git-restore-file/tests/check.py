import subprocess


def git(*arguments):
    return subprocess.check_output(["git", "-C", "/app/repo", *arguments], text=True, timeout=10).strip()


TIP = "5d88f3a6aaff2d8e9ad997b974b7da6410eb73e3"
assert TIP in git("rev-list", "main").split(), "the existing commits changed"
assert git("diff", "--name-only", TIP, "main") == "rates.txt", "rates.txt, and no other file, must change"
assert git("show", "main:rates.txt") == "standard 21\nreduced 5"
assert git("branch", "--show-current") == "main"
assert not git("status", "--porcelain"), "something is uncommitted"
