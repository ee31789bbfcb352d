/* A .env file, as shells, Docker Compose and the dotenv libraries agree on it. Nothing is run. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

struct assignment {
    struct slice name, value; /* in the file's text; escapes are left as they are */
    size_t line;
    bool computed; /* it has a "$", a backquote or an escape, which those readers disagree on */
};

/* Appends each assignment to an array. An error names the line, and never quotes it. */
MUST_USE bool dotenv_read(struct slice text, struct buffer *assignments, struct error *error);
