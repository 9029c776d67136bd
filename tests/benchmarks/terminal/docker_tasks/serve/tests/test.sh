#!/bin/bash
reward=0
if exec 3<> "/dev/tcp/127.0.0.1/$PORT"; then
    printf 'GET /?probe HTTP/1.0\r\n\r\n' >&3
    grep -q welcome <&3 && grep -q probe access.log && reward=1
fi
echo "{\"reward\": $reward}" > /logs/verifier/reward.json
