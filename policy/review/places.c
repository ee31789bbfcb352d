#include "policy/review/places.h"

static uint32_t country_number(const char *country)
{
    return (uint32_t)(country[0] << 8 | country[1]);
}

void place_classes_free(struct place_classes *places)
{
    BUFFER_FOREACH(struct buffer, members, &places->classes)
        buffer_free(members);
    buffer_free(&places->classes);
}

static struct buffer *add_class(struct place_classes *places)
{
    struct buffer empty = {0};
    BUFFER_PUSH(&places->classes, empty);
    return BUFFER_ITEMS(&places->classes, struct buffer) +
           BUFFER_COUNT(&places->classes, struct buffer) - 1;
}

/* Classes are in the order of their keys' numbers. */
static struct buffer *class_for(struct place_classes *places, struct numbering *keys,
                                struct slice key)
{
    uint32_t number = numbering_add(keys, key);
    return number < BUFFER_COUNT(&places->classes, struct buffer)
               ? BUFFER_ITEMS(&places->classes, struct buffer) + number
               : add_class(places);
}

/* The nth of all the values that a fact can have, or 0. */
static uint32_t spare_value(bool of_countries, size_t n)
{
    const uint32_t first_for_examples = 64496;
    if (!of_countries)
        return first_for_examples + (uint32_t)n;
    return country_at(n).length ? country_number(country_at(n).data) : 0;
}

void classify_places(const struct sample *sample, bool of_countries, struct place_classes *places)
{
    SCOPED_NUMBERING(values);
    SCOPED_NUMBERING(kinds);
    CLEANUP(place_classes_free) struct place_classes namers = {0}; /* of each value */
    ENTRIES_FOREACH(entry, sample->pair,
                    sample->address && !sample->private ? sample->entries : (struct numbers){0}) {
        ROWS_FOREACH(struct place, place, entry->policy, TABLE_PLACES,
                     of_countries ? entry->rule->countries : entry->rule->asns) {
            uint32_t value = of_countries ? country_number(place->country) : place->asn;
            numbers_add(class_for(&namers, &values, SLICE_OF_BYTES(value)), *entry_at);
            effort_spend(sample->effort, 5);
        }
    }
    for (uint32_t i = 0; i < numbering_count(&values); i++) {
        struct slice kind = buffer_slice(BUFFER_ITEMS(&namers.classes, struct buffer) + i);
        buffer_add(class_for(places, &kinds, kind), numbering_key(&values, i));
    }

    uint32_t spare = 0;
    for (size_t n = 0; numbering_count(&values) && (spare = spare_value(of_countries, n)); n++)
        if (numbering_find(&values, SLICE_OF_BYTES(spare)) == UNNUMBERED)
            break;
    if (spare)
        numbers_add(add_class(places), spare);
    numbers_add(add_class(places), 0);
}
