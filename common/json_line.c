#include "common/json_line.h"

#include "common/clock.h"
#include "common/text.h"

#include <endian.h>

void json_line_begin(struct buffer *out, int64_t time, uint64_t id, const char *kind)
{
    id = htobe64(id);
    buffer_add(out, SLICE("{\"time\":\""));
    clock_format(out, time);
    buffer_add(out, SLICE("\",\"id\":\""));
    text_add_hex(out, (struct slice){(const char *)&id, sizeof id});
    buffer_add_char(out, '"');
    json_line_string(out, "kind", kind);
}

void json_line_end(struct buffer *out)
{
    buffer_add(out, SLICE("}\n"));
}
