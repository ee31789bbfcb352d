/* Draws a frame: shares the screen among the panes, and puts any dialog in front. */
#include "cli/top_view.h"

#define SIDE_PANE_ROWS_MAX 5
#define DIALOG_WIDTH_MAX 96
#define DIALOG_WIDTH_MIN 24
#define DIALOG_FRAME_LINES 4 /* the edges, the hints, and a gap above those */
#define LABEL_WIDTH_MAX 16

static const char *rule(void)
{
    return screen_glyph("─", "-");
}

static const char *dot(void)
{
    return screen_glyph(" · ", ", ");
}

static void draw_heading(const struct model *model)
{
    size_t servers = 0, runs = 0;
    const struct instance *each;
    TAILQ_FOREACH(each, &model->instances, link)
        *(each->is_run ? &runs : &servers) += 1;

    struct pen pen = pen_at(0), clock = pen;
    bool is_wide = pen.end >= 80;
    pen_print(&pen, STYLE_STRONG, " eclusa  ");
    if (is_wide) {
        clock.x = pen.end -= (int)strlen("00:00:00 ");
        pen_print(&clock, STYLE_FAINT, "%s", figure_of_time(clock_wall()).text);
        rows_draw_graph(&pen, &model->traffic, pen.end >= 100 ? 30 : 12);
    }
    pen_print(&pen, STYLE_PLAIN, "%s req/s", figure_of_rate(traffic_rate(&model->traffic)).text);
    pen_print(&pen, STYLE_FAINT, "%s", dot());
    pen_print(&pen, model->traffic.total.refusals ? STYLE_BAD : STYLE_PLAIN, "%s refused",
              figure_of_count((double)model->traffic.total.refusals).text);
    pen_print(&pen, STYLE_FAINT, "%s%zu server%s", dot(), servers, servers == 1 ? "" : "s");
    if (runs)
        pen_print(&pen, STYLE_FAINT, ", %zu run%s", runs, runs == 1 ? "" : "s");
}

static void draw_hints(struct pen *pen, const struct view *view)
{
    for (const char *const *hint = keys_hints(view); *hint; hint += 2) {
        if (pen->x + (int)(strlen(hint[0]) + strlen(hint[1])) + 2 > pen->end)
            break;
        pen_print(pen, STYLE_ACCENT, " %s", hint[0]);
        pen_print(pen, STYLE_PLAIN, " %s", hint[1]);
        pen->x++;
    }
}

static void draw_footing(const struct view *view)
{
    struct pen pen = pen_at(screen_height() - 1);
    if (view->is_typing_filter) {
        pen_print(&pen, STYLE_ACCENT, " Filter: ");
        pen_print(&pen, STYLE_STRONG, "%s_", view->filter);
    } else if (view->message) {
        pen_print(&pen, view->message_style, " %s", view->message);
    } else if (!view->dialog.title) {
        draw_hints(&pen, view);
    }
}

static void draw_title(const struct view *view, enum pane_kind kind, int y)
{
    static const struct {
        const char *text;
        enum style style;
    } titles[PANE_COUNT] = {
        [PANE_SANDBOXES] = {"Sandboxes", STYLE_STRONG},
        [PANE_WAITING] = {"Waiting for you", STYLE_WARN},
        [PANE_FEED] = {"Requests", STYLE_STRONG},
        [PANE_PROBLEMS] = {"Problems", STYLE_BAD},
    };
    struct pen pen = pen_at(y);
    size_t count = json_array_size(view->panes[kind].rows);
    bool is_feed = kind == PANE_FEED, is_held = kind == view->focus;
    enum style line = is_held ? STYLE_ACCENT : STYLE_FAINT;

    pen_print(&pen, line, "%s ", rule());
    pen_print(&pen, titles[kind].style, "%s",
              is_feed && view->only_refusals ? "Refusals" : titles[kind].text);
    if (is_held)
        pen_print(&pen, line, " %zu of %zu%sheld", view->cursor + 1, count, dot());
    else if (!is_feed)
        pen_print(&pen, line, " %zu", count);
    if (is_held && is_feed && view->model->events.count > view->events)
        pen_print(&pen, line, ", %s new",
                  figure_of_count((double)(view->model->events.count - view->events)).text);
    if (*view->filter && (is_feed || kind == PANE_SANDBOXES))
        pen_print(&pen, STYLE_WARN, " /%s", view->filter);
    pen_print(&pen, line, " ");
    pen_fill(&pen, line, rule());
}

static int heading_lines(enum pane_kind kind)
{
    return kind == PANE_SANDBOXES && screen_height() >= 10 ? 2 : 1;
}

static int rows_wanted(const struct view *view, enum pane_kind kind)
{
    int count = (int)json_array_size(view->panes[kind].rows);
    if (kind == PANE_FEED)
        return screen_height();
    return kind == PANE_SANDBOXES ? LARGER(count, 1) : SMALLER(count, SIDE_PANE_ROWS_MAX);
}

/* Each gets one row, in order of need, and then they take turns. */
static void share_lines(struct view *view, int lines)
{
    const enum pane_kind by_need[] = {view->focus, PANE_WAITING, PANE_PROBLEMS, PANE_SANDBOXES,
                                      PANE_FEED};
    for (size_t i = 0; i < PANE_COUNT; i++)
        view->panes[i].rows_shown = 0;
    for (int before = 0; lines != before;) {
        before = lines;
        for (size_t i = view->focus == PANE_NONE; i < COUNT_OF(by_need); i++) {
            int *shown = &view->panes[by_need[i]].rows_shown;
            int cost = *shown ? 1 : heading_lines(by_need[i]) + 1;
            bool has_had_turn = i && by_need[i] == view->focus;
            if (!has_had_turn && *shown < rows_wanted(view, by_need[i]) && cost <= lines) {
                ++*shown;
                lines -= cost;
            }
        }
    }
}

static void draw_absence(const struct view *view, enum pane_kind kind, struct pen *pen)
{
    if (kind == PANE_SANDBOXES && TAILQ_EMPTY(&view->model->instances))
        pen_print(pen, STYLE_WARN, " Nothing is running in %s", view->invocation->home.directory);
    else if (TAILQ_EMPTY(&view->model->instances))
        pen_print(pen, STYLE_FAINT, " Start `eclusa serve` or `eclusa run`, and it shows here.");
    else
        pen_print(pen, STYLE_FAINT, *view->filter ? " None matches" : " None yet");
}

static void draw_pane(struct view *view, enum pane_kind kind, int y)
{
    struct pane *pane = &view->panes[kind];
    size_t shown = (size_t)pane->rows_shown, count = json_array_size(pane->rows);
    if (kind == view->focus && view->cursor >= pane->first + shown)
        pane->first = view->cursor + 1 - shown;
    if (kind == view->focus && view->cursor < pane->first)
        pane->first = view->cursor;

    draw_title(view, kind, y++);
    struct pen pen = pen_at(y);
    if (heading_lines(kind) > 1) {
        pen.x = 1;
        rows_draw_sandbox_heading(&pen);
        pen = pen_at(++y);
    }
    if (!count)
        draw_absence(view, kind, &pen);
    for (size_t i = pane->first; i < SMALLER(count, pane->first + shown); i++) {
        pen = pen_at(y++);
        pen.selected = kind == view->focus && i == view->cursor;
        pen_print(&pen, STYLE_PLAIN, "%s", pen.selected ? screen_glyph("▸", ">") : " ");
        pen.end--;
        rows_draw(&pen, view, kind, json_array_get(pane->rows, i));
        pen.end++;
        pen_fill(&pen, STYLE_PLAIN, " ");
    }
}

/* Returns the lines as they are shown, each a label and a text. A long label has its own. */
static json_t *wrap_dialog(const struct dialog *dialog, int label_width, int text_width)
{
    size_t i;
    const json_t *line;
    json_t *wrapped = allocated(json_array());
    json_array_foreach(dialog->lines, i, line) {
        SCOPED_BUFFER(pieces);
        const char *label = json_string_value(json_array_get(line, 0));
        screen_wrap(&pieces, json_string_value(json_array_get(line, 1)), text_width);
        if ((int)strlen(label) > label_width) {
            json_array_append_new(wrapped, json_pack("[s]", label));
            label = "";
        }
        for (struct slice rest = buffer_slice(&pieces), piece; slice_cut(rest, '\0', &piece, &rest);
             label = "")
            json_array_append_new(wrapped, json_pack("[ss]", label, piece.data));
    }
    return wrapped;
}

/* Draws a line of the dialog's box, and returns a pen for its inside. */
static struct pen draw_box_line(struct pen pen, const char *left, const char *fill,
                                const char *right)
{
    pen_print(&pen, STYLE_ACCENT, "%s", left);
    struct pen inside = {.y = pen.y, .x = pen.x + 1, .end = pen.end - 2};
    pen.end--;
    pen_fill(&pen, STYLE_ACCENT, fill);
    pen.end++;
    pen_print(&pen, STYLE_ACCENT, "%s", right);
    return inside;
}

static int widest_label(const struct dialog *dialog, int most)
{
    size_t i, widest = 1;
    const json_t *line;
    json_array_foreach(dialog->lines, i, line)
        widest = LARGER(widest, json_string_length(json_array_get(line, 0)));
    return SMALLER((int)widest + 1, most);
}

/* Notes how much has been shown, since a deed is confirmed only once all has. */
static void scroll_dialog(struct dialog *dialog, int count, int width)
{
    if (width != dialog->width && !dialog->is_read)
        dialog->first = dialog->read = 0;
    dialog->width = width;
    dialog->lines_shown = SMALLER(count, screen_height() - DIALOG_FRAME_LINES);
    dialog->first = SMALLER(dialog->first, count - dialog->lines_shown);
    dialog->read = LARGER(dialog->read, dialog->first + dialog->lines_shown);
    dialog->is_read |= dialog->read >= count;
}

static void draw_dialog(struct view *view)
{
    struct dialog *dialog = &view->dialog;
    int width = SMALLER(screen_width(), DIALOG_WIDTH_MAX), left = (screen_width() - width) / 2;
    if (width < DIALOG_WIDTH_MIN || screen_height() <= DIALOG_FRAME_LINES) {
        struct pen pen = pen_at(0);
        screen_clear();
        pen_print(&pen, STYLE_WARN, "Too small; Esc");
        return;
    }
    int label_width = widest_label(dialog, SMALLER(LABEL_WIDTH_MAX, width / 4));
    CLEANUP(json_decref_at)
    json_t *lines = wrap_dialog(dialog, label_width, width - label_width - 5);
    int count = (int)json_array_size(lines);
    scroll_dialog(dialog, count, width);

    const char *side = screen_glyph("│", "|");
    struct pen box = {.y = (screen_height() - dialog->lines_shown - DIALOG_FRAME_LINES) / 2,
                      .x = left,
                      .end = left + width};
    struct pen pen = draw_box_line(box, screen_glyph("╭", "+"), rule(), screen_glyph("╮", "+"));
    pen_print(&pen, STYLE_STRONG, " %s ", dialog->title);
    for (int i = dialog->first; i < dialog->first + dialog->lines_shown; i++) {
        const json_t *line = json_array_get(lines, (size_t)i), *text = json_array_get(line, 1);
        box.y++;
        pen = draw_box_line(box, side, " ", side);
        pen_cell(&pen, text ? -label_width : pen.x - pen.end, STYLE_FAINT,
                 json_string_value(json_array_get(line, 0)));
        pen_print(&pen, i ? STYLE_PLAIN : STYLE_STRONG, "%s", text ? json_string_value(text) : "");
    }
    box.y++;
    pen = draw_box_line(box, side, " ", side);
    if (dialog->first + dialog->lines_shown < count)
        pen_print(&pen, STYLE_WARN, "%d more below", count - dialog->first - dialog->lines_shown);
    box.y++;
    pen = draw_box_line(box, side, " ", side);
    pen.x--;
    draw_hints(&pen, view);
    box.y++;
    draw_box_line(box, screen_glyph("╰", "+"), rule(), screen_glyph("╯", "+"));
}

void draw(struct view *view)
{
    screen_clear();
    draw_heading(view->model);
    share_lines(view, screen_height() - 2);
    int y = 1;
    for (enum pane_kind kind = 0; kind < PANE_COUNT; kind++) {
        if (!view->panes[kind].rows_shown)
            continue;
        draw_pane(view, kind, y);
        y += heading_lines(kind) + view->panes[kind].rows_shown;
    }
    if (screen_height() > 1)
        draw_footing(view);
    if (view->dialog.title)
        draw_dialog(view);
    screen_show();
}
