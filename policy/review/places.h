/* Countries or networks, in classes that the same entries name. */
#pragma once

#include "policy/review/sweep.h"

/* Of buffers of numbers. A country's number is its two letters, high byte first. */
struct place_classes {
    struct buffer classes;
};

/* After the classes of those that the sample's entries name come one that they do not, and 0 for
 * unknown. */
void classify_places(const struct sample *sample, bool of_countries, struct place_classes *places);
void place_classes_free(struct place_classes *places);
