#!/bin/bash
set -euo pipefail
chmod 750 /app/backup.sh
