import json
import subprocess
import sys
import zlib
from pathlib import Path


def record(number, key, value=None):
    name, operation, value = key.encode(), 2 if value is None else 1, value or b""
    header = number.to_bytes(4, "big") + bytes([operation, len(name)]) + len(value).to_bytes(2, "big")
    return b"\xca\xfe" + header + name + value + zlib.crc32(header + name + value).to_bytes(4, "big")


inner = record(90, "inner", b"x")
lost = record(91, "lost", b"abc")
CASES = {
    "an empty journal": (b"", {}),
    "records out of order": (
        record(300, "a", b"\x03") + record(2, "a", b"\x02")
        + record(9, "b") + record(8, "b", b"!") + record(1, "c"),
        {"a": "03"},
    ),
    "unusual values": (
        record(1, "clé", b"") + record(2, "outer", inner) + record(3, "long", b"\xab" * 40_000),
        {"clé": "", "outer": inner.hex(), "long": "ab" * 40_000},
    ),
    "damage": (
        lost.replace(b"abc", b"abd") + record(1, "a", b"\x01")
        + lost[:9] + b"\x14" + lost[10:] + record(2, "b", b"\x02")
        + lost[:8] + b"\xff" + lost[9:] + b"\xca" + record(3, "c", b"\x03")
        + b"\xca\xfe" + record(4, "d", b"\x04") + lost[:5],
        {"a": "01", "b": "02", "c": "03", "d": "04"},
    ),
}  # fmt: skip
journal = Path("/tmp/check/journal.bin")
for name, (data, store) in CASES.items():
    journal.write_bytes(data)
    output = subprocess.check_output([sys.executable, "/app/recover.py", journal], timeout=10)
    assert json.loads(output) == store, f"wrong contents with {name}"
