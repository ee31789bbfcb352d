/* A diff for a pull request. */
#include "cli/diff_print.h"

#include <stdio.h>

/* A comment on GitHub holds 65,536 characters. */
#define CHANGES_SHOWN_MAX 100

/*
 * Prints outside text as code, which no forge reads as markup, a link or a mention. Where backticks
 * could be broken out of, it is HTML with every sign as an entity.
 */
static void print_code(const char *text)
{
    if (!strpbrk(text, "`<>|&\\[]@!")) {
        printf("`%s`", text);
        return;
    }
    fputs("<code>", stdout);
    for (const char *c = text; *c; c++) {
        if (ascii_is_alnum(*c) || *c & 0x80 || strchr(" ,-/", *c))
            putchar(*c);
        else
            printf("&#%d;", *c);
    }
    fputs("</code>", stdout);
}

static void print_field(const char *label, struct buffer *text)
{
    if (buffer_length(text)) {
        printf("  - %c%s: ", ascii_upper(label[0]), label + 1);
        print_code(buffer_string(text));
        putchar('\n');
    }
    buffer_truncate(text, 0);
}

static void print_change(const json_t *diff, const json_t *change)
{
    SCOPED_BUFFER(text);
    size_t i;
    const json_t *risk;
    fputs("- **", stdout);
    print_code(json_text(change, "summary"));
    puts("**");
    json_array_foreach(json_object_get(change, "risks"), i, risk) {
        diff_add_risk(&text, change, json_string_value(risk));
        fputs("  - ⚠️ ", stdout);
        print_code(json_string_value(risk));
        /* These name a secret or hosts, which a forge would make links of. */
        if (strpbrk(buffer_string(&text), "._*[")) {
            fputs(": ", stdout);
            print_code(buffer_string(&text));
            putchar('\n');
        } else {
            printf(": %s\n", buffer_string(&text));
        }
        buffer_truncate(&text, 0);
    }
    for (const char *const *name = diff_lists; *name; name++) {
        add_joined(&text, diff_cut_list(change, *name), ", ");
        CLEANUP(string_free) char *label = string_format("All %s", *name);
        print_field(label, &text);
    }
    diff_print_details(diff, change, print_field);
}

static void print_replay(const json_t *replay)
{
    SCOPED_BUFFER(text);
    size_t i;
    const json_t *change;
    diff_add_replay_count(&text, replay);
    printf("\n### Recorded traffic\n\n%s\n", buffer_string(&text));
    json_array_foreach(json_object_get(replay, "changes"), i, change) {
        if (!i)
            puts("\n| Requests | Like | Profile | Outcome |\n|--:|---|---|---|");
        printf("| %lld | ", json_count(change, "count"));
        buffer_truncate(&text, 0);
        diff_add_example(&text, change);
        print_code(buffer_string(&text));
        fputs(" | ", stdout);
        print_code(json_text(change, "profile"));
        fputs(" | ", stdout);
        buffer_truncate(&text, 0);
        diff_add_outcomes(&text, change);
        print_code(buffer_string(&text));
        puts(" |");
    }
}

void diff_print_markdown(const json_t *diff)
{
    SCOPED_BUFFER(verdict);
    diff_add_verdict(&verdict, diff);
    fputs("## Egress policy: ", stdout);
    print_code(json_text(diff, "old"));
    fputs(" → ", stdout);
    print_code(json_text(diff, "new"));
    printf("\n\n**%s**\n", buffer_string(&verdict));

    const json_t *changes = json_object_get(diff, "changes");
    size_t count = json_array_size(changes);
    for (size_t i = 0; i < SMALLER(count, CHANGES_SHOWN_MAX); i++) {
        enum diff_section section = diff_section_of(json_array_get(changes, i));
        if (!i || section != diff_section_of(json_array_get(changes, i - 1)))
            printf("\n### %s\n\n", diff_section_title(section));
        print_change(diff, json_array_get(changes, i));
    }
    if (count > CHANGES_SHOWN_MAX)
        printf("\n**%zu more changes are not shown.** Run `eclusa policy diff` for all of them.\n",
               count - CHANGES_SHOWN_MAX);
    if (json_object_get(diff, "replay"))
        print_replay(json_object_get(diff, "replay"));
}
