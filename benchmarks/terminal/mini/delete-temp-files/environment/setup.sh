#!/bin/bash
set -euo pipefail
mkdir -p project/src/old project/tmp
for file in a.tmp readme.txt src/b.tmp src/page.tmpl 'src/old/my copy.tmp' src/old/main.c tmp/keep.txt; do
    echo "$file" > "project/$file"
done
