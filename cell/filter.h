/* Closes the ways out that no namespace does, for this process and all that it starts. */
#pragma once

#include "common/error.h"

MUST_USE bool filter_install(struct error *error);
