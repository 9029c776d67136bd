#!/bin/bash
python3 -c "print(sum(map(int, open(0))))" < numbers.txt > sum.txt
