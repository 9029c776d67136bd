#include <math.h>
#include "units.h"

double diagonal(double width, double height) { return SCALE * sqrt(width * width + height * height); }
