/* What each key does: among the panes, in the filter, and in a dialog. */
#include "cli/top_view.h"

#define APPROVAL_LIFETIME "1h"

static size_t count_rows(const struct view *view, enum pane_kind kind)
{
    return json_array_size(view->panes[kind].rows);
}

/* How many lines a key moves by; 0 if it is not such a key. */
static int distance_of(int key, int page)
{
    switch (key) {
    case PRESS_UP:
    case 'k':
        return -1;
    case PRESS_DOWN:
    case 'j':
        return 1;
    case PRESS_PAGE_UP:
        return -LARGER(page, 1);
    case PRESS_PAGE_DOWN:
    case ' ':
        return LARGER(page, 1);
    case PRESS_HOME:
    case 'g':
        return -INT32_MAX / 2;
    case PRESS_END:
    case 'G':
        return INT32_MAX / 2;
    default:
        return 0;
    }
}

static void step_pane(struct view *view, size_t step)
{
    size_t kind = view->focus == PANE_NONE ? (step == 1 ? PANE_COUNT - 1 : 0) : view->focus;
    for (size_t left = PANE_COUNT; left; left--) {
        kind = (kind + step) % PANE_COUNT;
        if (count_rows(view, (enum pane_kind)kind)) {
            view_focus(view, (enum pane_kind)kind);
            return;
        }
    }
}

static void next_pane(struct view *view)
{
    step_pane(view, 1);
}

static void previous_pane(struct view *view)
{
    step_pane(view, PANE_COUNT - 1);
}

static void move_cursor(struct view *view, int distance)
{
    int64_t last = (int64_t)count_rows(view, view->focus) - 1;
    int64_t wanted = (int64_t)view->cursor + distance;
    view->cursor = (size_t)LARGER(SMALLER(wanted, last), 0);
}

/* With no cursor, a key only puts it where the key would apply, so that the row is seen first. */
static void show_row(struct view *view)
{
    if (view_row(view))
        dialog_show_row(view);
    else
        next_pane(view);
}

static void pause_or_resume(struct view *view)
{
    if (view_row(view))
        dialog_ask_to_pause(view);
    else
        next_pane(view);
}

static void deny(struct view *view)
{
    if (view->focus == PANE_WAITING)
        dialog_ask_to_answer(view, DEED_DENY);
    else if (count_rows(view, PANE_WAITING))
        view_focus(view, PANE_WAITING);
    else
        view_say(view, STYLE_WARN, "No request waits for an answer");
}

static void seek_refusal(struct view *view)
{
    size_t i;
    const json_t *record;
    json_array_foreach(view->panes[PANE_FEED].rows, i, record) {
        if (record_is_refusal(record)) {
            view_focus(view, PANE_FEED);
            view->cursor = i;
            return;
        }
    }
    view_say(view, STYLE_WARN, "Nothing here waits or was refused");
}

static void allow(struct view *view)
{
    if (view->focus == PANE_WAITING)
        dialog_ask_to_answer(view, DEED_APPROVE);
    else if (view->focus == PANE_FEED)
        dialog_ask_to_allow_host(view);
    else if (count_rows(view, PANE_WAITING))
        view_focus(view, PANE_WAITING);
    else
        seek_refusal(view);
}

static void toggle_refusals(struct view *view)
{
    view->only_refusals = !view->only_refusals;
    view_focus(view, PANE_NONE);
}

static void begin_filter(struct view *view)
{
    view->is_typing_filter = true;
    view->filter[0] = '\0';
    view_focus(view, PANE_NONE);
}

static void let_go(struct view *view)
{
    if (view->focus == PANE_NONE) {
        view->filter[0] = '\0';
        json_decref(TAKE(view->mishap));
    }
    view_focus(view, PANE_NONE);
}

static void quit(struct view *view)
{
    view->wants_out = true;
}

static void show_help(struct view *view);

static const struct shortcut {
    int key;
    void (*act)(struct view *);
    const char *name, *help; /* NULL hides it */
} shortcuts[] = {
    {PRESS_TAB, next_pane, "Tab", "put the cursor in the next pane, whose rows then hold still"},
    {PRESS_BACK_TAB, previous_pane},
    {PRESS_ESCAPE, let_go, "Esc",
     "put the cursor away; then, clear the filter and the last failure"},
    {PRESS_ENTER, show_row, "Enter", "show all of the row"},
    {'a', allow, "a", "allow the waiting request, or the refused host"},
    {'d', deny, "d", "deny the waiting request"},
    {'p', pause_or_resume, "p", "pause the row's sandbox, or resume it"},
    {'r', toggle_refusals, "r", "show only refusals, or everything again"},
    {'/', begin_filter, "/", "filter the sandboxes and the requests"},
    {'?', show_help, "?", "show this"},
    {'q', quit, "q", "quit"},
};

static void show_help(struct view *view)
{
    dialog_open(view, "Keys");
    dialog_add(view, "Up, Down", "move; also j, k, PgUp, PgDn, Home and End");
    for (size_t i = 0; i < COUNT_OF(shortcuts); i++)
        if (shortcuts[i].name)
            dialog_add(view, shortcuts[i].name, "%s", shortcuts[i].help);
}

static void take_in_panes(struct view *view, int key)
{
    bool has_cursor = view->focus != PANE_NONE;
    int distance = distance_of(key, has_cursor ? view->panes[view->focus].rows_shown : 1);
    if (distance && has_cursor)
        move_cursor(view, distance);
    else if (distance)
        next_pane(view);
    for (size_t i = 0; i < COUNT_OF(shortcuts); i++)
        if (key == shortcuts[i].key)
            shortcuts[i].act(view);
}

static void take_in_filter(struct view *view, int key)
{
    size_t length = strlen(view->filter);
    if (key == PRESS_ESCAPE)
        length = 0;
    else if (key == PRESS_BACKSPACE && length)
        length--;
    else if (key >= ' ' && key <= '~' && length < FILTER_LENGTH_MAX)
        view->filter[length++] = (char)key;
    view->filter[length] = '\0';
    view->is_typing_filter = key != PRESS_ESCAPE && key != PRESS_ENTER;
}

static void take_in_dialog(struct view *view, int key)
{
    struct dialog *dialog = &view->dialog;
    enum deed_kind kind = dialog->deed.kind;
    bool confirms = kind != DEED_NONE && (key == 'y' || (key == 'h' && kind == DEED_APPROVE));
    int distance = distance_of(key, dialog->lines_shown);
    if (distance) {
        /* Never past a line that has not been shown. Drawing finds the other end. */
        dialog->first = LARGER(SMALLER(dialog->first + distance, dialog->read), 0);
    } else if (confirms && dialog->is_read) {
        dialog->deed.lifetime = key == 'h' ? APPROVAL_LIFETIME : NULL;
        deed_start(view, &dialog->deed);
        dialog_close(view);
        if (kind != DEED_PAUSE && kind != DEED_RESUME)
            view_focus(view, PANE_NONE);
    } else if (key == PRESS_ESCAPE || key == 'n' || key == 'q' ||
               (key == PRESS_ENTER && kind == DEED_NONE)) {
        dialog_close(view);
    }
}

void keys_take(struct view *view, int key)
{
    if (key == PRESS_OTHER)
        return;
    string_free(&view->message);
    if (key == PRESS_REPAINT)
        screen_repaint();
    else if (view->dialog.title)
        take_in_dialog(view, key);
    else if (view->is_typing_filter)
        take_in_filter(view, key);
    else
        take_in_panes(view, key);
}

const char *const *keys_hints(const struct view *view)
{
#define HINTS(...)        \
    {                     \
        __VA_ARGS__, NULL \
    }
    static const char *const unread[] = HINTS("Space", "read on", "Esc", "close");
    static const char *const in_dialog[][7] = {
        [DEED_NONE] = HINTS("Esc", "close"),
        [DEED_PAUSE] = HINTS("y", "pause", "n", "cancel"),
        [DEED_RESUME] = HINTS("y", "resume", "n", "cancel"),
        [DEED_ALLOW_HOST] = HINTS("y", "add it", "n", "cancel"),
        [DEED_APPROVE] =
            HINTS("y", "allow once", "h", ("allow for " APPROVAL_LIFETIME), "n", "cancel"),
        [DEED_DENY] = HINTS("y", "deny", "n", "cancel"),
    };
    static const char *const in_pane[][15] = {
        [PANE_SANDBOXES] = HINTS("p", "pause or resume", "Enter", "details", "Tab", "next pane",
                                 "Esc", "let go", "?", "help"),
        [PANE_WAITING] = HINTS("a", "allow", "d", "deny", "p", "pause", "Enter", "details", "Tab",
                               "next pane", "Esc", "let go"),
        [PANE_FEED] = HINTS("a", "allow host", "p", "pause", "Enter", "details", "Tab", "next pane",
                            "Esc", "let go", "?", "help"),
        [PANE_PROBLEMS] = HINTS("Enter", "details", "Tab", "next pane", "Esc", "let go"),
        [PANE_NONE] = HINTS("q", "quit", "?", "help", "Tab", "select", "a", "allow", "p", "pause",
                            "r", "refusals", "/", "filter"),
    };
    if (!view->dialog.title)
        return in_pane[view->focus];
    return view->dialog.is_read ? in_dialog[view->dialog.deed.kind] : unread;
}
