#!/bin/bash
[ "$(cat badge)" = "worker blue" ] && [ "$(whoami)" = worker ] && reward=1 || reward=0
echo $reward > /logs/verifier/reward.txt
