#!/bin/bash
set -euo pipefail
cd /app
sed -i -e 's/char previous = getchar(), next;/int previous = getchar(), next;\n    if (previous == EOF) return 0;/' \
    -e 's/if (next == previous)/if (next == previous \&\& count < 255)/' \
    -e '/^static int decode/,/^}/c\
static int decode(void) {\
    for (int count; (count = getchar()) != EOF;) {\
        int byte = getchar();\
        if (count == 0 || byte == EOF) return 1;\
        while (count--) putchar(byte);\
    }\
    return 0;\
}' rle.c
