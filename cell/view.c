#include "cell/view.h"

#include <stdlib.h>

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

void view_add_links(struct view *view, const struct trail *trail)
{
    STEPS_FOREACH(step, trail)
        if (step->target && !view_shows(view, step->path) && !view_find(view, step->path))
            view_add(view, SIGHT_LINK, step->path, step->target, "as on the host");
}

const char *view_doubtful_link(const struct view *view, const struct trail *trail)
{
    STEPS_FOREACH(step, trail)
        if (step->target && view_can_change(view, step->path))
            return step->path;
    return NULL;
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
    if (kind == SIGHT_HIDDEN ? view_shows(view, trail.real) : view_can_change(view, trail.real))
        view_add(view, kind, trail.real, NULL, why);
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

/* Moving a directory would take a guard along, and leave its old place free for another file. */
static void pin_parents(struct view *view, const struct sight *sight)
{
    struct slice above = slice_of(sight->path), name;
    while (slice_next_back(&above, '/', &name) && above.length) {
        CLEANUP(string_free) char *parent = slice_to_string(above);
        pin(view, parent);
    }
}

void view_finish(struct view *view)
{
    SCOPED_BUFFER(all);
    SIGHTS_FOREACH(sight, &view->sights)
        buffer_add_bytes(&all, &sight, sizeof(struct sight *));
    struct sight **sorted = BUFFER_ITEMS(&all, struct sight *);
    size_t count = BUFFER_COUNT(&all, struct sight *);
    if (!sorted)
        return;
    qsort(sorted, count, sizeof(struct sight *), compare_paths);

    for (size_t i = 0; i < count; i++) {
        if (is_buried(view, sorted[i])) {
            drop(&view->sights, sorted[i]);
        } else {
            table_renew(&view->sights, &sorted[i]->entry);
            pin_parents(view, sorted[i]);
        }
    }
}

void view_free(struct view *view)
{
    table_clear(&view->sights, free_sight);
    table_clear(&view->pins, free_sight);
    string_free(&view->directory);
    string_free(&view->home);
}
