#!/bin/bash
set -euo pipefail
export GIT_AUTHOR_DATE='2024-01-01T12:00:00Z' GIT_COMMITTER_DATE='2024-01-01T12:00:00Z'
git init -q -b main --object-format=sha1 repo
cd repo
git config user.name 'Sam Doe'
git config user.email sam@example.com
commit() { git add -A && git commit -q -m "$1"; }

echo 'print invoices' > app.txt
commit 'Start the app'
echo 'PRIVATE,Ada Example,12 Mill Lane' > customers.csv
echo 'send reminders' >> app.txt
commit 'Send reminders'
git tag v1
git checkout -q -b report
echo 'PRIVATE,Bo Sample,3 Quay Street' >> customers.csv
echo 'monthly totals' > report.txt
commit 'Add the report'
git checkout -q main
mkdir data
mv customers.csv data/list.csv
echo 'north,south' > data/regions.csv
commit 'Gather the data'
rm data/list.csv
echo 'archive invoices' >> app.txt
commit 'Archive invoices'
