/* The JSON that asks the admin socket for a new sandbox, with its own secrets. */
#pragma once

#include "cli/registrar.h"

struct order {
    json_t *json; /* which the viewpoint points into */
    struct sandbox *sandbox;
    struct viewpoint viewpoint;
};

/* Writes nothing. No message quotes the body, which holds values. Free the order in any case. */
MUST_USE enum outcome order_read(struct order *order, const struct home *home, struct slice body,
                                 struct error *error);
void order_free(struct order *order);
