#include "secrets/guards.h"

#include "common/file.h"
#include "common/home.h"
#include "secrets/store.h"

bool source_guards_write(const char *home, const struct secrets *secrets, struct error *error)
{
    SCOPED_BUFFER(entries);
    SECRETS_FOREACH(secret, secrets) {
        SCOPED_BUFFER(paths);
        source_list_files(&secret->source, &paths);
        char guard = secret->source.kind == SOURCE_COMMAND ? GUARD_LOCK : GUARD_HIDE;
        for (struct slice rest = buffer_slice(&paths), path; slice_cut(rest, '\0', &path, &rest);)
            buffer_printf(&entries, "%c%s%c", guard, path.data, '\0');
    }
    CLEANUP(string_free) char *path = string_format("%s/" SOURCE_GUARDS_FILE, home);
    return (!buffer_length(&entries) && !file_exists(path)) ||
           file_replace(path, buffer_slice(&entries), 0600, error);
}

bool source_guards_read(const char *home, struct buffer *entries, struct error *error)
{
    CLEANUP(string_free) char *path = string_format("%s/" SOURCE_GUARDS_FILE, home);
    return !file_exists(path) || file_read(path, STORE_SIZE_MAX, entries, error);
}
