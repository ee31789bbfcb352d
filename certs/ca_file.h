/* The text of the file that holds a CA. docs/files.md gives the format. */
#pragma once

#include "certs/ca.h"

MUST_USE bool ca_file_format(const struct ca *ca, const struct ca_place *place, struct buffer *out,
                             struct error *error);

/* False if the text is damaged, or was written under other keys. Close the CA in any case. */
MUST_USE bool ca_file_parse(struct slice text, const struct ca_place *place, struct ca *ca);
