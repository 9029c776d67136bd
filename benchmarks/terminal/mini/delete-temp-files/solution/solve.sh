#!/bin/bash
set -euo pipefail
shopt -s globstar
rm /app/project/**/*.tmp
