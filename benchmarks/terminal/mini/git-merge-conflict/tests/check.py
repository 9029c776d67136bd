import subprocess


def git(*arguments):
    return subprocess.check_output(["git", "-C", "/app/repo", *arguments], text=True, timeout=10).strip()


history = git("rev-list", "main").split()
assert "0a4e83fa47caaf27c67fb9c36c9f628bf2869cef" in history, "the commits of main changed"
assert "77101f15fa5b33717c6d9de2641c88fbb40689c8" in history, "retries is not merged"
settings = git("show", "main:settings.conf").split()
assert sorted(settings) == ["backoff=2", "host=beta", "retries=5", "timeout=45", "workers=2"], settings
assert git("show", "main:NEWS") == "Failed calls are retried."
assert git("show", "main:HOSTS") == "beta is the smaller machine."
assert git("branch", "--show-current") == "main"
assert not git("status", "--porcelain"), "something is uncommitted"
