#!/bin/bash
set -euo pipefail
export GIT_AUTHOR_DATE='2024-01-01T12:00:00Z' GIT_COMMITTER_DATE='2024-01-01T12:00:00Z'
git init -q -b main --object-format=sha1 repo
cd repo
git config user.name 'Sam Doe'
git config user.email sam@example.com
commit() { git add -A && git commit -q -m "$1"; }

printf 'host=alpha\ntimeout=10\nworkers=4\nretries=1\n' > settings.conf
commit 'Add the settings'
git checkout -q -b retries
printf 'host=alpha\ntimeout=45\nworkers=4\nretries=5\nbackoff=2\n' > settings.conf
echo 'Failed calls are retried.' > NEWS
commit 'Retry failed calls'
git checkout -q main
printf 'host=beta\ntimeout=30\nworkers=2\nretries=1\n' > settings.conf
echo 'beta is the smaller machine.' > HOSTS
commit 'Move to beta'
