#!/bin/bash
set -euo pipefail
grep ERROR /app/server.log > /app/errors.txt
