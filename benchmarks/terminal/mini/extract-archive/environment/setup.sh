#!/bin/bash
set -euo pipefail
mkdir docs
echo 'Start here.' > index.txt
echo 'Turn the key twice.' > docs/guide.txt
tar --mtime=2024-01-01 --remove-files -cf bundle.tar index.txt docs
