#!/bin/bash
set -euo pipefail
mkdir -p store/inbox store/archive/2020
put() { # path, year, contents
    echo "$3" > "store/$1"
    touch -d "$2-06-01" "store/$1"
}
put a.txt 2022 'lease, signed'
put 'inbox/lease copy.txt' 2019 'lease, signed'
put archive/2020/lease.txt 2020 'lease, signed'
put archive/bill.txt 2018 'bill for 120'
put inbox/bill.txt 2021 'bill for 210'
put inbox/.bill.bak 2023 'bill for 120'
put map.txt 2017 'north road'
put archive/2020/route.txt 2020 'north road'
put inbox/map.txt 2016 'North road'
