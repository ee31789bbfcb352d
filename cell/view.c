#include "cell/view.h"

#include "common/file.h"

#include <stdlib.h>
#include <sys/stat.h>

static void free_sight(struct table_entry *entry)
{
    struct sight *sight = sight_at(entry);
    free(sight->path);
    free(sight->source);
    free(sight);
}

static void drop(struct table *table, struct sight *sight)
{
    table_remove(table, &sight->entry);
    free_sight(&sight->entry);
}

static struct sight *insert(struct table *table, const char *path)
{
    struct sight *sight = allocate(sizeof *sight),
                 *old = sight_at(table_find(table, slice_of(path)));
    sight->path = string_format("%s", path);
    if (old)
        drop(table, old);
    table_insert(table, &sight->entry, slice_of(sight->path));
    return sight;
}

struct sight *view_add(struct view *view, enum sight_kind kind, const char *path,
                       const char *source, const char *why)
{
    struct sight *sight = insert(&view->sights, path);
    sight->kind = kind;
    sight->source = source ? string_format("%s", source) : NULL;
    sight->why = why;
    return sight;
}

struct sight *view_find(const struct view *view, const char *path)
{
    return sight_at(table_find(&view->sights, slice_of(path)));
}

static struct sight *covering(const struct view *view, struct slice path)
{
    for (struct slice name; path.length; slice_next_back(&path, '/', &name)) {
        struct table_entry *entry = table_find(&view->sights, path);
        if (entry)
            return sight_at(entry);
    }
    return NULL;
}

struct sight *view_covering(const struct view *view, const char *path)
{
    return covering(view, slice_of(path));
}

bool view_shows(const struct view *view, const char *path)
{
    const struct sight *sight = view_covering(view, path);
    return sight && (sight->kind == SIGHT_SYSTEM || sight->kind == SIGHT_WRITABLE ||
                     sight->kind == SIGHT_READ_ONLY || sight->kind == SIGHT_LOCKED);
}

bool view_can_change(const struct view *view, const char *path)
{
    const struct sight *sight = view_covering(view, path);
    return sight && sight->kind == SIGHT_WRITABLE;
}

static bool is_in_writable_directory(const struct view *view, const char *path)
{
    CLEANUP(string_free) char *parent = path_parent(path);
    return view_can_change(view, parent);
}

void view_add_links(struct view *view, const struct trail *trail)
{
    STEPS_FOREACH(step, trail)
        if (step->target && !view_shows(view, step->path) && !view_find(view, step->path))
            view_add(view, SIGHT_LINK, step->path, step->target, "as on the host");
}

const char *view_doubtful_link(const struct view *view, const struct trail *trail)
{
    STEPS_FOREACH(step, trail)
        if (step->target && is_in_writable_directory(view, step->path))
            return step->path;
    return NULL;
}

/* Whether a command can change where the trail leads, or what it got to. */
static bool can_sway(const struct view *view, const struct trail *trail)
{
    STEPS_FOREACH(step, trail)
        if (view_can_change(view, step->path) && !view_find(view, step->path) &&
            !table_find(&view->pins, slice_of(step->path)))
            return true;
    return view_can_change(view, trail->real);
}

bool view_keeps_safe(const struct view *view, const char *path)
{
    CLEANUP(trail_free) struct trail trail;
    return trail_follow(&trail, path, &(struct error){{0}}) && !can_sway(view, &trail);
}

bool view_can_create(const struct view *view, const char *path)
{
    CLEANUP(trail_free) struct trail trail;
    return !trail_follow(&trail, path, &(struct error){{0}}) && can_sway(view, &trail);
}

static void pin(struct view *view, const char *path)
{
    if (view_can_change(view, path) && !view_find(view, path))
        insert(&view->pins, path);
}

void view_pin_trail(struct view *view, const struct trail *trail)
{
    STEPS_FOREACH(step, trail)
        pin(view, step->path);
}

/* A directory that is not shown itself may have things under it that are. */
static void withdraw(struct table *table, const char *directory)
{
    for (struct sight *sight = sight_at(table_oldest(table)), *next; sight; sight = next) {
        next = sight_at(table_newer(&sight->entry));
        bool is_own = sight->kind == SIGHT_PRIVATE || sight->kind == SIGHT_HOME;
        if (!is_own && !path_is_within(sight->path, CELL_DIRECTORY) &&
            path_is_within(sight->path, directory))
            drop(table, sight);
    }
}

static bool is_hidden(const struct view *view, const char *path)
{
    const struct sight *sight = view_covering(view, path);
    return sight && sight->kind == SIGHT_HIDDEN;
}

bool view_guard(struct view *view, enum sight_kind kind, const char *path, const char *why,
                bool firmly)
{
    CLEANUP(trail_free) struct trail trail;
    struct error unused;
    if (!trail_follow(&trail, path, &unused))
        return false;
    const struct sight *there = view_find(view, trail.real);
    if (there && there->chosen && !firmly)
        return true;
    if (kind == SIGHT_HIDDEN ? view_shows(view, trail.real) : view_can_change(view, trail.real)) {
        view_add(view, kind, trail.real, NULL, why);
    } else if (kind == SIGHT_HIDDEN && firmly && !is_hidden(view, trail.real)) {
        withdraw(&view->sights, trail.real);
        withdraw(&view->pins, trail.real);
    }
    view_pin_trail(view, &trail);
    return true;
}

static bool is_buried(const struct view *view, const struct sight *sight)
{
    struct slice above = slice_of(sight->path), name;
    while (slice_next_back(&above, '/', &name)) {
        const struct sight *other = sight_at(table_find(&view->sights, above));
        if (other && other->kind == SIGHT_HIDDEN)
            return true;
    }
    return false;
}

static int compare_paths(const void *left, const void *right)
{
    return strcmp((*(struct sight *const *)left)->path, (*(struct sight *const *)right)->path);
}

/*
 * Moving a directory would take a guard along, and leave its old place free for another file. One
 * of the command's own would take it out of the warden's sight.
 */
static void pin_parents(struct view *view, const struct sight *sight)
{
    bool watched = sight->kind >= SIGHT_LOCKED && !path_is_within(sight->path, CELL_DIRECTORY);
    struct slice above = slice_of(sight->path), name;
    while (slice_next_back(&above, '/', &name) && above.length) {
        CLEANUP(string_free) char *parent = slice_to_string(above);
        const struct sight *around = view_covering(view, parent);
        if (watched && around && (around->kind == SIGHT_HOME || around->kind == SIGHT_PRIVATE) &&
            strcmp(around->path, parent) != 0)
            insert(&view->pins, parent);
        else
            pin(view, parent);
    }
}

/* A mount on the file would keep programs from replacing it, as git does with its config. */
static bool needs_no_mount(const struct view *view, const struct sight *sight)
{
    struct stat status;
    return sight->kind == SIGHT_WRITABLE && is_in_writable_directory(view, sight->path) &&
           stat(sight->path, &status) == 0 && S_ISREG(status.st_mode);
}

/* Puts parents before their children. */
static void sort(struct table *table)
{
    SCOPED_BUFFER(all);
    SIGHTS_FOREACH(sight, table)
        buffer_add_bytes(&all, &sight, sizeof(struct sight *));
    struct sight **sorted = BUFFER_ITEMS(&all, struct sight *);
    size_t count = BUFFER_COUNT(&all, struct sight *);
    if (!sorted)
        return;
    qsort(sorted, count, sizeof(struct sight *), compare_paths);
    for (size_t i = 0; i < count; i++)
        table_renew(table, &sorted[i]->entry);
}

void view_finish(struct view *view)
{
    sort(&view->sights);
    for (struct sight *sight = sight_at(table_oldest(&view->sights)), *next; sight; sight = next) {
        next = sight_at(table_newer(&sight->entry));
        if (is_buried(view, sight)) {
            drop(&view->sights, sight);
        } else {
            sight->unmounted = needs_no_mount(view, sight);
            pin_parents(view, sight);
        }
    }
    sort(&view->pins);
}

void view_free(struct view *view)
{
    table_clear(&view->sights, free_sight);
    table_clear(&view->pins, free_sight);
    string_free(&view->directory);
    string_free(&view->home);
    string_free(&view->unread);
}
