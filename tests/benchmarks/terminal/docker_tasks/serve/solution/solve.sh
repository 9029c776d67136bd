#!/bin/bash
python3 -m http.server --bind 127.0.0.1 8123 2> access.log &
until (exec 3<> /dev/tcp/127.0.0.1/8123) 2> /dev/null; do sleep 0.1; done
