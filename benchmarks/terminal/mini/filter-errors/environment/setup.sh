#!/bin/bash
set -euo pipefail
cat > server.log <<'LOG'
08:00 INFO started
08:02 ERROR disk is full
08:03 INFO recovered from the error
08:07 WARN slow reply
08:09 ERROR connection lost
08:10 INFO Error count reset
08:15 ERROR bad checksum
08:20 INFO stopped
LOG
