#define SCALE 1
#define UNIT "m"
