#!/bin/bash
total=0
ls $1/*.txt | while read file; do
    words=$(wc -w < $file)
    total=$((total + words))
done
echo $total
