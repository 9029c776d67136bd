#!/bin/bash
set -euo pipefail
cd /app/repo
for commit in $(git rev-list main -- quote.sh rates.sh); do
    git checkout -q "$commit"
    [ "$(bash quote.sh 20)" = 65 ] && break
    culprit=$commit
done
git checkout -q main
echo "$culprit" > /app/culprit.txt
sed -i 's/$1 + 1 >= HEAVY/$1 >= HEAVY/' quote.sh
git commit -am 'Charge extra only from the heavy weight up'
