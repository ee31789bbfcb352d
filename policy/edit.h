/*
 * Edits the text of a policy file by splicing, so that its comments and layout stay. Each result is
 * parsed again, and kept only if it differs from the original by exactly the intended item.
 */
#pragma once

#include "common/error.h"
#include "policy/item.h"

struct edit {
    const char *file;    /* for messages */
    const char *profile; /* whose lists to edit; NULL for the common ones */
    struct buffer text;
};

/* Adds the item to the end of "allow", "ask", "deny" or "include", unless it is there already. */
MUST_USE bool edit_add(struct edit *edit, const char *section, const struct item *item, bool *added,
                       struct error *error);

/*
 * From "include", removes the include that `word` names. From the other sections, removes the rules
 * of that name, and that host from each rule. A rule goes with its last host.
 */
MUST_USE bool edit_remove(struct edit *edit, const char *section, struct slice word, bool *removed,
                          struct error *error);
