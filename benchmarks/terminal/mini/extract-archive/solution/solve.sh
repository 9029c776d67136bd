#!/bin/bash
set -euo pipefail
mkdir /app/unpacked
tar -xf /app/bundle.tar -C /app/unpacked
