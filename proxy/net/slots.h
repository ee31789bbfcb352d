/*
 * An array of equal slots in memory that processes share. Room for all is mapped at once, so a slot
 * never moves, but only those in use take memory.
 */
#pragma once

#include "common/error.h"

struct slots {
    char *memory;
    size_t size; /* of one */
    int fd;      /* kept only by the process that made them */
};

MUST_USE bool slots_make(struct slots *slots, const char *name, size_t size, size_t count,
                         struct error *error);

/* For another process, which has been sent the descriptor. It closes that. */
MUST_USE bool slots_map(struct slots *slots, int fd, size_t size, size_t count,
                        struct error *error);

/* Its maker calls this before each use of a slot, which is then all zeroes. */
MUST_USE bool slots_prepare(const struct slots *slots, size_t index, struct error *error);

static inline void *slots_at(const struct slots *slots, size_t index)
{
    return slots->memory + index * slots->size;
}
