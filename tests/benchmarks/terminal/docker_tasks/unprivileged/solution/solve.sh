#!/bin/bash
echo "$(whoami) $TEAM" > badge
