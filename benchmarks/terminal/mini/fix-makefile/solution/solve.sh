#!/bin/bash
set -euo pipefail
cat > /app/Makefile <<'MAKE'
distance: main.o geometry.o
	cc -o $@ $^ -lm

main.o geometry.o: units.h

clean:
	rm -f distance *.o
MAKE
