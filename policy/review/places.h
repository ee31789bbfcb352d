/* Countries or networks, in classes that the same entries name. */
#pragma once

#include "policy/review/sweep.h"

/* Of buffers of numbers. A country's number is its two letters, high byte first. */
struct place_classes {
    struct buffer classes;
};

/*
 * Appends the classes of the values that the sample's entries name. If there are any, a value that
 * none names follows. The last class is 0, for an address that the databases lack.
 */
void classify_places(const struct sample *sample, bool of_countries, struct place_classes *places);
void place_classes_free(struct place_classes *places);
