/* Draws one row of each kind, with as many columns as there is room for. */
#include "cli/top_view.h"

#define BUDGET_HIGH 0.8
#define LIMIT_WIDTH 20 /* "download: 200MB/week" */

/* Each column is some whole seconds, counted from 1970 so that a shape keeps as it moves. */
void rows_draw_graph(struct pen *pen, const struct traffic *traffic, int width)
{
    static const char *const levels[][2] = {{"▁", "_"}, {"▂", "."}, {"▃", ","}, {"▄", "-"},
                                            {"▅", "="}, {"▆", "+"}, {"▇", "#"}};
    struct tally columns[HISTORY_SECONDS];
    int span = HISTORY_SECONDS / width;
    int64_t last = clock_wall() / SECOND / span * span + span - 1;
    uint64_t most = 1;
    for (int i = 0; i < width; i++) {
        columns[i] = traffic_during(traffic, last - (int64_t)(width - 1 - i) * span, span);
        most = LARGER(most, columns[i].requests);
    }
    for (int i = 0; i < width; i++) {
        struct tally tally = columns[i];
        size_t level = tally.requests ? 1 + tally.requests * (COUNT_OF(levels) - 2) / most : 0;
        enum style style = !tally.requests                       ? STYLE_FAINT
                           : tally.refusals * 2 > tally.requests ? STYLE_BAD
                           : tally.refusals                      ? STYLE_WARN
                                                                 : STYLE_ACCENT;
        pen_print(pen, style, "%s", screen_glyph(levels[level][0], levels[level][1]));
    }
    pen_print(pen, STYLE_PLAIN, " ");
}

/* The widths of a sandbox's columns. One that is 0 is left out. */
struct columns {
    int name, graph, refused, bytes, budget;
};

static struct columns columns_for(int width)
{
    static const struct {
        int from;
        struct columns columns;
    } layouts[] = {
        {140, {28, 30, 7, 6, 10}}, {120, {22, 20, 7, 6, 10}}, {100, {14, 15, 7, 6, 7}},
        {80, {12, 12, 7, 5, 5}},   {64, {14, 12, 7, 5, 0}},   {45, {14, 0, 7, 0, 0}},
        {0, {14, 0, 0, 0, 0}},
    };
    size_t i = 0;
    while (width < layouts[i].from)
        i++;
    return layouts[i].columns;
}

void rows_draw_sandbox_heading(struct pen *pen)
{
    struct columns columns = columns_for(screen_width());
    pen_cell(pen, -columns.name, STYLE_FAINT, "NAME");
    pen_cell(pen, -6, STYLE_FAINT, "STATE");
    pen_cell(pen, 5, STYLE_FAINT, "REQ/S");
    if (columns.graph)
        pen_cell(pen, -columns.graph, STYLE_FAINT, "LAST MINUTE");
    if (columns.refused)
        pen_cell(pen, columns.refused, STYLE_FAINT, "REFUSED");
    if (columns.bytes) {
        pen_cell(pen, columns.bytes, STYLE_FAINT, "UP");
        pen_cell(pen, columns.bytes, STYLE_FAINT, "DOWN");
    }
    if (columns.budget)
        pen_print(pen, STYLE_FAINT, "BUDGET");
}

/* Only the fullest. A limit of nothing is a prohibition, and not a budget. */
static void draw_budget(struct pen *pen, const json_t *budgets, int bar_width)
{
    size_t i;
    const json_t *budget, *fullest = NULL;
    double share = 0;
    json_array_foreach(budgets, i, budget) {
        double used = (double)json_count(budget, "used"), most = (double)json_count(budget, "most");
        if (most > 0 && (!fullest || used / most > share)) {
            fullest = budget;
            share = used / most;
        }
    }
    if (!fullest)
        return;
    share = SMALLER(share, 1);
    enum style style = share >= 1 ? STYLE_BAD : share >= BUDGET_HIGH ? STYLE_WARN : STYLE_GOOD;
    for (int cell = 0; cell < bar_width; cell++) {
        bool is_full = cell + 0.5 <= share * bar_width;
        pen_print(pen, is_full ? style : STYLE_FAINT, "%s",
                  is_full ? screen_glyph("━", "#") : screen_glyph("─", "."));
    }
    pen_cell(pen, 5, style, figure_of("%d%%", (int)(share * 100)).text);
    struct slice limit = slice_of(json_text(fullest, "limit"));
    if (pen->end - pen->x < LIMIT_WIDTH)
        limit = slice_first(limit, slice_find(limit, ':'));
    pen_print(pen, STYLE_FAINT, "%.*s", SLICE_ARGS(limit));
}

static void draw_sandbox(struct pen *pen, const struct model *model, const json_t *name)
{
    const struct top_sandbox *sandbox = model_sandbox(model, json_string_value(name));
    const struct traffic *traffic = &sandbox->traffic;
    struct columns columns = columns_for(screen_width());
    const char *state = !sandbox->lister             ? "gone"
                        : sandbox->lister->is_silent ? "silent"
                                                     : json_text(sandbox->facts, "state");
    bool is_active = strcmp(state, "active") == 0;
    double rate = traffic_rate(traffic);

    pen_cell(pen, -columns.name, sandbox->lister ? STYLE_STRONG : STYLE_FAINT,
             json_string_value(name));
    pen_cell(pen, -6, is_active ? STYLE_GOOD : sandbox->lister ? STYLE_WARN : STYLE_FAINT, state);
    pen_cell(pen, 5, rate > 0 ? STYLE_PLAIN : STYLE_FAINT, figure_of_rate(rate).text);
    if (columns.graph)
        rows_draw_graph(pen, traffic, columns.graph);
    if (columns.refused)
        pen_cell(pen, columns.refused, traffic->total.refusals ? STYLE_BAD : STYLE_FAINT,
                 figure_of_count((double)traffic->total.refusals).text);
    const uint64_t bytes[] = {traffic->bytes_up, traffic->bytes_down};
    for (size_t i = 0; columns.bytes && i < COUNT_OF(bytes); i++)
        pen_cell(pen, columns.bytes, bytes[i] ? STYLE_PLAIN : STYLE_FAINT,
                 figure_of_bytes((double)bytes[i]).text);
    if (columns.budget && sandbox->lister)
        draw_budget(pen, json_object_get(sandbox->facts, "budgets"), columns.budget);
}

/* Who asks for what, leaving `spare` columns after it. */
static void draw_request(struct pen *pen, const json_t *request, enum style style, int spare)
{
    SCOPED_BUFFER(place);
    int width = screen_width();
    const char *sandbox = json_text(request, "sandbox");
    record_add_place(&place, request, true);
    pen_cell(pen, width < 60 ? -8 : -columns_for(width).name, STYLE_PLAIN,
             *sandbox ? sandbox : "-");
    if (width >= 60)
        pen_cell(pen, -7, STYLE_FAINT, json_text(request, "method"));
    pen_cell(pen, -LARGER(pen->end - pen->x - spare - 1, 1), style, buffer_string(&place));
}

static void draw_record(struct pen *pen, const json_t *record)
{
    static const int reason_width = 18, size_width = 5, time_width = 5;
    const char *reason = json_text(record, "reason");
    long long status = json_count(record, "status");
    bool is_refusal = record_is_refusal(record), is_wide = screen_width() >= 60;
    bool is_open = strcmp(json_text(record, "kind"), "open") == 0;
    enum style style = is_refusal ? STYLE_BAD : *reason || status >= 400 ? STYLE_WARN : STYLE_GOOD;

    if (screen_width() >= 70)
        pen_cell(pen, 8, STYLE_FAINT, figure_of_time(record_time(record)).text);
    pen_cell(pen, 3, style, status ? figure_of("%lld", status).text : "-");
    int spare = !is_wide ? 0 : *reason ? LARGER(reason_width, (int)strlen(reason)) : reason_width;
    draw_request(pen, record, is_refusal ? STYLE_STRONG : STYLE_PLAIN, spare);
    if (!is_wide)
        return;
    if (*reason || is_open) {
        bool waits = !status && strcmp(json_text(record, "decision"), "ask") == 0;
        pen_cell(pen, spare, *reason ? style : STYLE_ACCENT,
                 *reason ? reason
                 : waits ? "asked"
                         : "open");
        return;
    }
    double bytes =
        (double)json_count(record, "bytes_up") + (double)json_count(record, "bytes_down");
    pen_cell(pen, reason_width - size_width - time_width - 2, STYLE_ACCENT,
             json_text(record, "secret"));
    pen_cell(pen, size_width, STYLE_FAINT, figure_of_bytes(bytes).text);
    pen_cell(pen, time_width, STYLE_FAINT,
             figure_of_duration(json_count(record, "duration_ms")).text);
}

static void draw_approval(struct pen *pen, const struct model *model, const json_t *approval)
{
    int64_t expires = time_of_text(record_text(approval, "expires"));
    bool waits = model_find_approval(model, json_text(approval, "id")) != NULL;
    struct figure left = {"over"};
    if (waits && expires)
        left = figure_of("%llds left", (long long)(LARGER(expires - clock_wall(), 0) / SECOND));
    if (screen_width() >= 70)
        pen_cell(pen, -12, waits ? STYLE_WARN : STYLE_FAINT, left.text);

    const char *secret = screen_width() >= 60 ? json_text(approval, "secret") : "";
    draw_request(pen, approval, waits ? STYLE_STRONG : STYLE_FAINT,
                 *secret ? SMALLER((int)(strlen("with ") + strlen(secret)), 18) : 0);
    if (*secret)
        pen_print(pen, STYLE_ACCENT, "with %s", secret);
}

void rows_draw(struct pen *pen, const struct view *view, enum pane_kind kind, const json_t *row)
{
    if (kind == PANE_SANDBOXES)
        draw_sandbox(pen, view->model, row);
    else if (kind == PANE_WAITING)
        draw_approval(pen, view->model, row);
    else if (kind == PANE_FEED)
        draw_record(pen, row);
    else
        pen_print(pen, strcmp(json_text(row, "level"), "problem") == 0 ? STYLE_BAD : STYLE_WARN,
                  "%s", json_text(row, "text"));
}
