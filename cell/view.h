/*
 * What a command sees of the host's files: a list of sights, each at a real path, of which the
 * deepest holds. Making the list changes nothing, so `--explain` prints the very one that is used.
 */
#pragma once

#include "cell/trail.h"
#include "common/table.h"

/* Our own files, as the command sees them. */
#define CELL_DIRECTORY "/run/eclusa"
#define CELL_PROGRAMS CELL_DIRECTORY "/bin"
#define CELL_BUNDLE CELL_DIRECTORY "/ca-bundle.pem"
#define CELL_KEYSTORE CELL_DIRECTORY "/ca-bundle.jks"
#define CELL_GIT_CONFIG CELL_DIRECTORY "/gitconfig"

enum sight_kind {
    /* bubblewrap makes these. */
    SIGHT_SYSTEM,  /* read-only */
    SIGHT_PRIVATE, /* empty at first, and gone at the end */
    SIGHT_SYSTEM_LINK,

    /* The warden adds these. */
    SIGHT_HOME, /* the directory `source`, writable */
    SIGHT_WRITABLE,
    SIGHT_READ_ONLY,
    SIGHT_LINK, /* to `source` */

    /* And it keeps these in place while the command runs. */
    SIGHT_LOCKED, /* read-only, within something writable */
    SIGHT_HIDDEN, /* an empty file or directory, read-only */
    SIGHT_COPY,   /* the file `source`, read-only */
    SIGHT_TEXT,   /* a file that holds `source`, read-only */
    SIGHT_BANNED, /* it does not exist, and the run ends if it appears */
};

struct sight {
    struct table_entry entry;
    enum sight_kind kind;
    char *path, *source;
    const char *why;
    bool chosen;    /* by an option, so no default replaces it */
    bool lacking;   /* it is a directory that has to be made before it can be locked */
    bool unmounted; /* its directory already shows it in this way */
};

struct view {
    struct table sights;
    struct table pins; /* of struct sight: names on the way to a sight, which cannot be moved */
    char *directory, *home;
    char *unread; /* a git configuration whose includes could not be guarded, if there is one */
};

#define SIGHTS_FOREACH(each, table)                                \
    for (struct sight *each = sight_at(table_oldest(table)); each; \
         each = sight_at(table_newer(&each->entry)))

static inline struct sight *sight_at(struct table_entry *entry)
{
    return entry ? CONTAINER_OF(entry, struct sight, entry) : NULL;
}

/* Copies the strings but `why`, and replaces any sight at that path. */
struct sight *view_add(struct view *view, enum sight_kind kind, const char *path,
                       const char *source, const char *why);

/* The sight at exactly that path, and the deepest at or above it. Either may be NULL. */
struct sight *view_find(const struct view *view, const char *path);
struct sight *view_covering(const struct view *view, const char *path);

/* Whether the host's own file at that path can be seen, or changed. */
bool view_shows(const struct view *view, const char *path);
bool view_can_change(const struct view *view, const char *path);

/* Recreates those of the trail's links that cannot be seen, so the path works as written. */
void view_add_links(struct view *view, const struct trail *trail);

/* The first of the trail's links that a command could have made, or NULL. */
const char *view_doubtful_link(const struct view *view, const struct trail *trail);

/* Whether a command can change neither the file that the path leads to, nor where it leads. */
bool view_keeps_safe(const struct view *view, const char *path);

/* Whether the path leads nowhere now, and a command could make it lead somewhere. */
bool view_can_create(const struct view *view, const char *path);

/* Keeps the path leading where it does: no name on the way can be moved or removed. */
void view_pin_trail(struct view *view, const struct trail *trail);

/*
 * Locks or hides whatever the path leads to, if it exists and would otherwise be in reach, and
 * keeps the path leading there. With `firmly`, it does so against an option too. False if nothing
 * is there.
 */
bool view_guard(struct view *view, enum sight_kind kind, const char *path, const char *why,
                bool firmly);

/* Drops what is under a hidden directory, adds the pins, and puts parents before their children. */
void view_finish(struct view *view);
void view_free(struct view *view);
