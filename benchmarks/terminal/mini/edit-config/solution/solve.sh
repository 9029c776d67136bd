#!/bin/bash
set -euo pipefail
sed -i -e '/^\[cache\]/,/^\[/ s/^port = .*/port = 6380/' \
    -e '/^\[database\]/,$ { /^debug =/d }' \
    -e '/^\[web\]/a workers = 8' /app/service.ini
