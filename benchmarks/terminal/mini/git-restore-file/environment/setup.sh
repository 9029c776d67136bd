#!/bin/bash
set -euo pipefail
export GIT_AUTHOR_DATE='2024-01-01T12:00:00Z' GIT_COMMITTER_DATE='2024-01-01T12:00:00Z'
git init -q -b main --object-format=sha1 repo
cd repo
git config user.name 'Sam Doe'
git config user.email sam@example.com
commit() { git add -A && git commit -q -m "$1"; }

echo 'standard 20' > rates.txt
echo 'Tax tables' > README
echo 'scratch' > old.txt
commit 'Start the tables'
echo 'reduced 5' >> rates.txt
commit 'Add the reduced rate'
sed -i 's/20/21/' rates.txt
commit 'Follow the budget'
rm rates.txt old.txt
commit 'Tidy up'
echo 'Updated each April.' >> README
commit 'Say when the tables change'
