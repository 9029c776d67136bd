#include <stdio.h>
#include "units.h"

double diagonal(double width, double height);

int main(void) {
    printf("%.0f %s\n", diagonal(3, 4), UNIT);
    return 0;
}
