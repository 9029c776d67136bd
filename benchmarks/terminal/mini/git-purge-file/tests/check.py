import subprocess


def git(*arguments):
    return subprocess.check_output(["git", "-C", "/app/repo", *arguments], text=True, timeout=10).strip()


objects = subprocess.check_output(
    ["git", "cat-file", "--batch-all-objects", "--batch"], cwd="/app/repo", timeout=10
)
assert b"PRIVATE," not in objects, "a version of the file is still among the objects"

# A tree's hash stands for the names and contents of all its files.
RELEASE = [
    "b7c2cca7e9687cc9dfbe11adbd462e31d97ecf90 Send reminders",
    "60c654cdded8d1e9108467af78ede9adb9749f14 Start the app",
]
HISTORIES = {
    "refs/tags/v1": RELEASE,
    "refs/heads/report": ["0ef9c9cf0a49be335e542cbff4aaa687294c6581 Add the report", *RELEASE],
    "refs/heads/main": [
        "ab347210a9d77e20ab973837d02214547f66d436 Archive invoices",
        "201c386a411886c841eeb4cabc4063967f82ba6a Gather the data",
        *RELEASE,
    ],
}
for ref, history in HISTORIES.items():
    assert git("log", "--format=%T %s", ref).splitlines() == history, f"the history of {ref} differs"
assert git("branch", "--show-current") == "main"
assert not git("status", "--porcelain"), "something is uncommitted"
