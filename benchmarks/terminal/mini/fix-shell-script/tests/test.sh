#!/bin/bash
rm -rf /tmp/check && mkdir /tmp/check
timeout 50 python3 -I /tests/check.py && reward=1 || reward=0
echo "$reward" > /logs/verifier/reward.txt
