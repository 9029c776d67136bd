from pathlib import Path

EXPECTED = """\
; Read once, at start-up.
[web]
workers = 8
port = 8080
debug = false

[cache]
; port = 6379 is the default
port = 6380
admin_port = 6379

[cache.replica]
port = 6379

[database]
port = 5432
debug_file = queries.txt
"""
text = Path("/app/service.ini").read_text()
assert text.splitlines() == EXPECTED.splitlines(), text
