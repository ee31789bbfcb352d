#include "secrets/source.h"

#include <sys/stat.h>

/* However short a value's life, its source is left alone for this long. */
#define PAUSE_MIN (SECOND / 2)

static const struct {
    const char *name;
    int64_t refresh; /* for a value that does not say when it expires */
} kinds[SOURCE_KIND_COUNT] = {
    [SOURCE_NONE] = {"stored"},
    [SOURCE_COMMAND] = {"command", 15 * MINUTE},
    [SOURCE_FILE] = {"file", 10 * SECOND},
    [SOURCE_OAUTH] = {"oauth", 15 * MINUTE},
    [SOURCE_OAUTH_REFRESH] = {"oauth-refresh", 15 * MINUTE},
    [SOURCE_GITHUB_APP] = {"github-app", 15 * MINUTE},
    [SOURCE_VAULT] = {"vault", 5 * MINUTE},
};

const char *source_kind_name(enum source_kind kind)
{
    return kinds[kind].name;
}

int64_t source_next_fetch(const struct source *source, int64_t fetched, int64_t expires)
{
    int64_t pause = source->refresh ? source->refresh : kinds[source->kind].refresh;
    if (expires && expires != source->until) {
        /* The last third of its life is for trying again. A file may change at any time. */
        int64_t ahead = (expires - fetched) / 3 * 2;
        pause = source->refresh || source->kind == SOURCE_FILE ? SMALLER(pause, ahead) : ahead;
    }
    return fetched + LARGER(pause, PAUSE_MIN);
}

void source_list_files(const struct source *source, struct buffer *paths)
{
    if (source->kind == SOURCE_FILE)
        buffer_printf(paths, "%.*s%c", SLICE_ARGS(source->where), '\0');
    if (source->key_file.length)
        buffer_printf(paths, "%.*s%c", SLICE_ARGS(source->key_file), '\0');
    if (source->kind != SOURCE_COMMAND)
        return;
    for (struct slice rest = source->where, word; slice_cut(rest, '\0', &word, &rest);) {
        struct stat status;
        if (word.data[0] == '-') /* as in --config=/etc/tool */
            word = slice_after(word, slice_find(word, '=') + 1);
        if (word.data[0] == '/' && (stat(word.data, &status) != 0 || S_ISREG(status.st_mode)))
            buffer_add_bytes(paths, word.data, word.length + 1);
    }
}
