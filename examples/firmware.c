/* Sorts a wine by its grape, on a CPU with no floating point. */
#include "wine.h"

/* The readings are in hundredths. A result of -1 means that the model is not working on this device. */
int sort_wine(const int16_t *readings) {
    wine_input row[WINE_N_FEATURES];

    if (wine_self_test() != 0) return -1;
    row[WINE_FEATURE_ALCOHOL] = readings[0];
    row[WINE_FEATURE_FLAVANOIDS] = readings[1];
    row[WINE_FEATURE_COLOR_INTENSITY] = readings[2];
    return wine_classify(row);
}
