#!/bin/bash
pytest -q -p no:cacheprovider /tests/checks.py && reward=1 || reward=0
echo $reward > /logs/verifier/reward.txt
