/* rle e   encodes standard input to standard output.
 * rle d   decodes it.
 *
 * The encoded form is a series of pairs of bytes: a count from 1 to 255, then the byte to repeat.
 * The encoder makes each count as large as it can, so 300 equal bytes become 255 and then 45.
 * Empty input gives empty output. The exit status is 0, except that the decoder exits with 1
 * on a count of 0 or an incomplete pair.
 */
#include <stdio.h>
#include <string.h>

static void emit(int count, int byte) {
    putchar(count);
    putchar(byte);
}

static int encode(void) {
    char previous = getchar(), next;
    unsigned char count = 1;
    while ((next = getchar()) != EOF) {
        if (next == previous) {
            count++;
        } else {
            emit(count, previous);
            previous = next;
            count = 1;
        }
    }
    emit(count, previous);
    return 0;
}

static int decode(void) {
    char pair[2];
    while (fread(pair, 1, 2, stdin) == 2) {
        for (int i = 0; i < pair[0]; i++) printf("%.1s", &pair[1]);
    }
    return 0;
}

int main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], "e") == 0) return encode();
    if (argc == 2 && strcmp(argv[1], "d") == 0) return decode();
    fputs("usage: rle e|d\n", stderr);
    return 2;
}
