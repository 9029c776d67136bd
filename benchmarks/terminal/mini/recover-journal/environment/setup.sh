#!/bin/bash
set -euo pipefail
python3 -I - <<'PY'
import struct, zlib


def record(number, operation, key, value=b""):
    body = struct.pack(">IBBH", number, operation, len(key), len(value)) + key + value
    return b"\xca\xfe" + body + struct.pack(">I", zlib.crc32(body))


with open("journal.bin", "wb") as journal:
    journal.write(record(1, 1, b"door", b"open") + record(2, 1, b"lamp", b"on") + b"\0\0\0")
    journal.write(record(3, 1, b"door", b"shut").replace(b"shut", b"shot") + record(4, 2, b"lamp"))
    journal.write(record(5, 1, b"fan", b"\x02") + record(6, 1, b"bell", b"ring")[:-3])
PY
