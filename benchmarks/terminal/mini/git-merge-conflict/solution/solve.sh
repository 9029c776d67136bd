#!/bin/bash
set -euo pipefail
cd /app/repo
git merge retries || true
printf 'host=beta\ntimeout=45\nworkers=2\nretries=5\nbackoff=2\n' > settings.conf
git commit -am 'Merge retries'
