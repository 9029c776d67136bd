#!/bin/bash
set -euo pipefail
cat > /app/recover.py <<'PY'
import json, struct, sys, zlib

data = open(sys.argv[1], "rb").read()
records, at = [], 0
while 0 <= (at := data.find(b"\xca\xfe", at)) <= len(data) - 14:
    number, operation, key_size, value_size = struct.unpack_from(">IBBH", data, at + 2)
    middle = at + 10 + key_size
    end = middle + value_size
    if data[end : end + 4] == struct.pack(">I", zlib.crc32(data[at + 2 : end])):
        records.append((number, operation, data[at + 10 : middle].decode(), data[middle:end].hex()))
        at = end + 4
    else:
        at += 1
store = {}
for _, operation, key, value in sorted(records):
    if operation == 1:
        store[key] = value
    else:
        store.pop(key, None)
print(json.dumps(store))
PY
