/* A diff on a terminal. */
#include "cli/diff_print.h"

#include <stdio.h>

#define LIST_WIDTH 80

static const enum colour colours[] = {
    [SECTION_RISKY] = RED,
    [SECTION_WIDENED] = YELLOW,
    [SECTION_NARROWED] = GREEN,
};

static void print_detail(const char *label, struct buffer *text)
{
    if (buffer_length(text))
        print_line("    %-9s %s", label, buffer_string(text));
    buffer_truncate(text, 0);
}

static void print_list(const char *label, const json_t *list)
{
    SCOPED_BUFFER(line);
    size_t i;
    const json_t *item;
    json_array_foreach(list, i, item) {
        if (buffer_length(&line) && buffer_length(&line) + json_string_length(item) > LIST_WIDTH) {
            print_detail(label, &line);
            label = "";
        }
        buffer_printf(&line, "%s%s", buffer_length(&line) ? "  " : "", json_string_value(item));
    }
    print_detail(label, &line);
}

static void print_headline(const json_t *change)
{
    enum diff_section section = diff_section_of(change);
    CLEANUP(string_free)
    char *headline = string_format("%c %s", section == SECTION_NARROWED ? '-' : '+',
                                   json_text(change, "summary"));
    print_coloured(colours[section], headline);
}

static void print_change(const json_t *diff, const json_t *change)
{
    SCOPED_BUFFER(text);
    size_t i;
    const json_t *risk;
    print_headline(change);
    putchar('\n');
    json_array_foreach(json_object_get(change, "risks"), i, risk) {
        diff_add_risk(&text, change, json_string_value(risk));
        print_detail(i ? "" : "risk", &text);
    }
    for (const char *const *name = diff_lists; *name; name++)
        print_list(*name, diff_cut_list(change, *name));
    diff_print_details(diff, change, print_detail);
}

static void print_replay(const json_t *replay)
{
    SCOPED_BUFFER(text);
    size_t i;
    const json_t *change;
    diff_add_replay_count(&text, replay);
    putchar('\n');
    print_coloured(PLAIN, "Recorded traffic");
    print_line(": %s", buffer_string(&text));
    json_array_foreach(json_object_get(replay, "changes"), i, change) {
        buffer_truncate(&text, 0);
        diff_add_example(&text, change);
        if (strcmp(json_text(change, "profile"), "default") != 0)
            buffer_printf(&text, " (profile %s)", json_text(change, "profile"));
        buffer_add_string(&text, ": ");
        diff_add_outcomes(&text, change);
        print_line("%9lld × %s", json_count(change, "count"), buffer_string(&text));
    }
}

void diff_print_text(const json_t *diff)
{
    SCOPED_BUFFER(verdict);
    diff_add_verdict(&verdict, diff);
    print_line("%s → %s", json_text(diff, "old"), json_text(diff, "new"));
    print_coloured(PLAIN, buffer_string(&verdict));
    putchar('\n');

    size_t i;
    const json_t *changes = json_object_get(diff, "changes"), *change;
    json_array_foreach(changes, i, change) {
        enum diff_section section = diff_section_of(change);
        if (!i || section != diff_section_of(json_array_get(changes, i - 1))) {
            putchar('\n');
            print_coloured(PLAIN, diff_section_title(section));
            putchar('\n');
        }
        putchar('\n');
        print_change(diff, change);
    }
    if (json_object_get(diff, "replay"))
        print_replay(json_object_get(diff, "replay"));
}

void diff_print_brief(const json_t *diff)
{
    size_t i, k;
    const json_t *changes = json_object_get(diff, "changes"), *change, *risk;
    json_array_foreach(changes, i, change) {
        SCOPED_BUFFER(text);
        SCOPED_BUFFER(profiles);
        diff_add_profiles(&profiles, diff, change);
        if (buffer_length(&profiles))
            buffer_printf(&text, " (profile %s)", buffer_string(&profiles));
        json_array_foreach(json_object_get(change, "risks"), k, risk)
            buffer_printf(&text, "%s%s", k ? ", " : "  [", json_string_value(risk));
        print_headline(change);
        print_line("%s%s", buffer_string(&text), k ? "]" : "");
    }
    if (json_count(diff, "omitted"))
        print_line("and %lld more", json_count(diff, "omitted"));
    if (!json_is_true(json_object_get(diff, "complete")))
        print_line("This is too complex to settle at once, so there may be more; try `eclusa "
                   "policy diff`.");
    else if (!json_array_size(changes))
        print_line("No change in what the policy allows.");
}
