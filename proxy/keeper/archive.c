#include "proxy/keeper/archive.h"

#include "common/file.h"
#include "policy/kept.h"
#include "policy/yaml.h"

#include <dirent.h>
#include <errno.h>

#define SUFFIX ".policy"

char *archive_path(const struct home *home, struct slice digest)
{
    return string_format("%s/" POLICIES_DIRECTORY "/%.*s" SUFFIX, home->directory,
                         SLICE_ARGS(digest));
}

bool archive_read(const struct home *home, struct slice digest, struct buffer *kept,
                  struct error *error)
{
    CLEANUP(string_free) char *path = archive_path(home, digest);
    SCOPED_BUFFER(image);
    return policy_compile_and_keep(path, NULL, &image, kept, error) &&
           (slice_equal(kept_digest(buffer_slice(kept)), digest) ||
            fail(error, "%s holds another policy than its name says", path));
}

/* The same texts under other names have the same digest. Only loading tells them from damage. */
static bool is_kept(const struct home *home, const char *path, struct slice kept)
{
    SCOPED_BUFFER(there);
    SCOPED_BUFFER(loaded);
    struct error ignored;
    return file_read(path, YAML_SIZE_MAX, &there, &ignored) &&
           (slice_equal(buffer_slice(&there), kept) ||
            archive_read(home, kept_digest(kept), &loaded, &ignored));
}

bool archive_add(const struct home *home, struct slice kept, struct error *error)
{
    CLEANUP(string_free) char *directory = home_file(home, POLICIES_DIRECTORY);
    CLEANUP(string_free) char *path = archive_path(home, kept_digest(kept));
    if (is_kept(home, path, kept))
        return true;
    if (!directory_make(directory, error))
        return false;
    CLEANUP(descriptor_close) int lock = directory_lock(directory, error);
    return lock >= 0 && file_replace(path, kept, 0600, error);
}

bool archive_list(const struct home *home, const char *prefix, struct buffer *digests,
                  struct error *error)
{
    CLEANUP(string_free) char *path = home_file(home, POLICIES_DIRECTORY);
    CLEANUP(closedir_at) DIR *directory = opendir(path);
    if (!directory)
        return errno == ENOENT || fail_errno(error, "cannot read %s", path);
    for (const struct dirent *entry; (entry = readdir(directory));) {
        struct slice name = slice_of(entry->d_name);
        if (slice_chop(&name, SLICE(SUFFIX)) && slice_starts_with(name, slice_of(prefix))) {
            buffer_add(digests, name);
            buffer_add_char(digests, '\0');
        }
    }
    return true;
}
