/* Fills the panes from the model, and holds the one that has the cursor. */
#include "cli/top_view.h"

#define MESSAGE_TIME (8 * SECOND)

struct ranked {
    const struct top_sandbox *sandbox;
    uint64_t requests;
};

static bool has_match(const struct view *view, const json_t *object, const char *const *keys)
{
    for (; *view->filter && *keys; keys++)
        if (strcasestr(json_text(object, *keys), view->filter))
            return true;
    return !*view->filter;
}

static bool shows_sandbox(const struct view *view, const struct top_sandbox *sandbox)
{
    static const char *const keys[] = {"name", "profile", "group", "state", NULL};
    return has_match(view, sandbox->facts, keys);
}

static int compare_ranks(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    if (a->requests != b->requests)
        return a->requests > b->requests ? -1 : 1;
    return strverscmp(json_string_value(a->sandbox->name), json_string_value(b->sandbox->name));
}

/* The busiest first. While it is held, only those that are new are added. */
static void list_sandboxes(struct view *view, json_t *rows, bool is_held)
{
    SCOPED_BUFFER(ranks);
    int64_t now = clock_wall() / SECOND;
    if (!is_held)
        model_forget_gone(view->model);
    MODEL_FOREACH_SANDBOX(sandbox, view->model)
    {
        struct ranked ranked = {sandbox,
                                traffic_during(&sandbox->traffic, now, HISTORY_SECONDS).requests};
        if ((!is_held || sandbox->arrival > view->arrivals) && shows_sandbox(view, sandbox))
            BUFFER_PUSH(&ranks, ranked);
    }
    view->arrivals = view->model->arrivals;
    if (ranks.data)
        qsort(ranks.data, BUFFER_COUNT(&ranks, struct ranked), sizeof(struct ranked),
              compare_ranks);
    BUFFER_FOREACH(struct ranked, each, &ranks)
        json_array_append(rows, each->sandbox->name);
}

static bool lists_approval(const json_t *rows, const json_t *approval)
{
    size_t i;
    const json_t *row;
    json_array_foreach(rows, i, row)
        if (strcmp(json_text(row, "id"), json_text(approval, "id")) == 0)
            return true;
    return false;
}

static void list_approvals(struct view *view, json_t *rows, bool is_held)
{
    const struct instance *instance;
    TAILQ_FOREACH(instance, &view->model->instances, link) {
        size_t i;
        json_t *approval;
        json_array_foreach(instance->approvals, i, approval)
            if (!is_held || !lists_approval(rows, approval))
                json_array_append(rows, approval);
    }
}

static void list_events(struct view *view, json_t *rows, bool is_held)
{
    static const char *const keys[] = {"sandbox", "method", "host", "path", "reason", NULL};
    const struct model *model = view->model;
    if (is_held)
        return;
    json_t *record;
    view->events = model->events.count;
    for (size_t age = 0;
         (record = events_at(view->only_refusals ? &model->refusals : &model->events, age)); age++)
        if (has_match(view, record, keys))
            json_array_append(rows, record);
}

static void list_problems(struct view *view, json_t *rows, bool is_held)
{
    if (is_held)
        return;
    CLEANUP(json_decref_at) json_t *problems = model_problems(view->model);
    if (view->mishap)
        json_array_append(rows, view->mishap);
    json_array_extend(rows, problems);
}

void view_follow(struct view *view)
{
    static void (*const list[PANE_COUNT])(struct view *, json_t *, bool) = {
        [PANE_SANDBOXES] = list_sandboxes,
        [PANE_WAITING] = list_approvals,
        [PANE_FEED] = list_events,
        [PANE_PROBLEMS] = list_problems,
    };
    for (enum pane_kind kind = 0; kind < PANE_COUNT; kind++) {
        struct pane *pane = &view->panes[kind];
        if (kind != view->focus) {
            json_array_clear(pane->rows);
            pane->first = 0;
        }
        list[kind](view, pane->rows, kind == view->focus);
    }
    if (clock_steady() > view->message_ends)
        string_free(&view->message);
}

void view_focus(struct view *view, enum pane_kind kind)
{
    view->focus = kind;
    view->cursor = 0;
}

json_t *view_row(const struct view *view)
{
    return view->focus == PANE_NONE ? NULL
                                    : json_array_get(view->panes[view->focus].rows, view->cursor);
}

void view_say(struct view *view, enum style style, const char *format, ...)
{
    struct error text;
    va_list arguments;
    va_start(arguments, format);
    error_set_list(&text, format, arguments);
    va_end(arguments);
    free(view->message);
    view->message = string_format("%s", text.message);
    view->message_style = style;
    view->message_ends = clock_steady() + MESSAGE_TIME;
}

void view_open(struct view *view, struct model *model, struct invocation *invocation)
{
    *view = (struct view){.invocation = invocation, .model = model, .focus = PANE_NONE};
    for (size_t i = 0; i < PANE_COUNT; i++)
        view->panes[i].rows = allocated(json_array());
}

void view_close(struct view *view)
{
    dialog_close(view);
    deeds_abandon(view);
    for (size_t i = 0; i < PANE_COUNT; i++)
        json_decref(view->panes[i].rows);
    json_decref(view->mishap);
    free(view->message);
}
