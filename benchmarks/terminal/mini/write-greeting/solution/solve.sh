#!/bin/bash
set -euo pipefail
echo 'Hello from the terminal' > /app/greeting.txt
