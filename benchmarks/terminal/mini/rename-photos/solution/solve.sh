#!/bin/bash
set -euo pipefail
cd /app/photos
shopt -s nocaseglob
for old in *.jpg *.jpeg; do
    title=${old:11}
    title=${title%.*}
    title=${title// /_}
    mv -- "$old" "${old:6:4}-${old:3:2}-${old:0:2}_${title,,}.jpg"
done
