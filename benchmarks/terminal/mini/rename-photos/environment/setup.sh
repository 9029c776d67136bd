#!/bin/bash
set -euo pipefail
mkdir photos
number=0
for name in '03-11-2021 Old Harbour Wall.JPG' '25-12-2019 Snow.jpeg' "07-04-2022 Ana's Party.Jpg" \
    '01-02-2023 Route 66 Half-Way.JPEG' '14-07-2020 picnic.jpg' '03-11-2021 Trip Notes.txt'; do
    echo "file $((++number))" > "photos/$name"
done
