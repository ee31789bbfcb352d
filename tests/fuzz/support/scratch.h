/* A folder under TMPDIR, for code that reads only files. It is removed at exit. */
#pragma once

#include "common/slice.h"

const char *scratch_folder(void);

/* Makes or replaces a file there. Returns its path, which the caller frees. */
char *scratch_write(const char *name, struct slice contents);
