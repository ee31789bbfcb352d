#include "proxy/keeper/outbox.h"

#include "common/clock.h"
#include "common/text.h"

#include <stdio.h>
#include <unistd.h>

struct events {
    uint64_t count;
    int64_t first; /* on the wall clock */
};

struct group {
    enum alert_kind kind;
    bool of_others;
    char sandbox[IDENTIFIER_MAX + 1], secret[IDENTIFIER_MAX + 1];
    struct events waiting, taken;
    int64_t quiet_until;

    /* Of the newest. */
    int64_t last;
    char detail[ALERT_DETAIL_MAX];
    size_t detail_length;
};

static bool is_spent(const struct group *group, int64_t now)
{
    return !group->waiting.count && !group->taken.count && now >= group->quiet_until;
}

static bool is_same(const struct group *a, const struct group *b)
{
    return a->kind == b->kind && a->of_others == b->of_others &&
           strcmp(a->sandbox, b->sandbox) == 0 && strcmp(a->secret, b->secret) == 0;
}

static struct group *find_or_add(struct outbox *outbox, const struct group *wanted, int64_t now)
{
    struct group *spent = NULL;
    size_t of_its_kind = 0;
    BUFFER_FOREACH(struct group, group, &outbox->groups) {
        if (is_spent(group, now))
            spent = group;
        else if (is_same(group, wanted))
            return group;
        else
            of_its_kind += group->kind == wanted->kind && !group->of_others;
    }
    if (of_its_kind >= OUTBOX_GROUPS_MAX && !wanted->of_others)
        return find_or_add(outbox, &(struct group){.kind = wanted->kind, .of_others = true}, now);
    if (spent)
        return memcpy(spent, wanted, sizeof *spent);
    BUFFER_PUSH(&outbox->groups, *wanted);
    return BUFFER_ITEMS(&outbox->groups, struct group) +
           BUFFER_COUNT(&outbox->groups, struct group) - 1;
}

void outbox_add(struct outbox *outbox, struct alert alert, int64_t now)
{
    struct group wanted = {.kind = alert.kind};
    snprintf(wanted.sandbox, sizeof wanted.sandbox, "%s", alert.sandbox ? alert.sandbox : "");
    snprintf(wanted.secret, sizeof wanted.secret, "%s", alert.secret ? alert.secret : "");
    struct group *group = find_or_add(outbox, &wanted, now);
    group->last = clock_wall();
    if (!group->waiting.count)
        group->waiting.first = group->last;
    group->waiting.count += alert.count;
    group->detail_length = SMALLER(alert.detail.length, sizeof group->detail);
    memcpy(group->detail, alert.detail.data, group->detail_length);
}

void outbox_free(struct outbox *outbox)
{
    buffer_free(&outbox->groups);
}

int64_t outbox_next_due(const struct outbox *outbox)
{
    int64_t due = NEVER;
    BUFFER_FOREACH(const struct group, group, &outbox->groups)
        if (group->waiting.count)
            due = SMALLER(due, group->quiet_until);
    return due;
}

uint64_t outbox_count(const struct outbox *outbox)
{
    uint64_t count = 0;
    BUFFER_FOREACH(const struct group, group, &outbox->groups)
        count += group->waiting.count + group->taken.count;
    return count;
}

/*
 * Slack's links and mentions all start with "<", and its escapes with "&". Its imitators read
 * Markdown whatever the message says, which a code span stops, and some find "@" even there.
 */
static void add_quoted(struct buffer *out, struct slice text)
{
    SCOPED_BUFFER(printable);
    text_add_printable(&printable, text);
    buffer_add_char(out, '`');
    for (const char *c = buffer_string(&printable); *c; c++) {
        if (strchr("<>&", *c))
            buffer_add_string(out, *c == '<' ? "&lt;" : *c == '>' ? "&gt;" : "&amp;");
        else if (strchr("`@", *c))
            buffer_printf(out, "\\x%02x", (unsigned)*c);
        else
            buffer_add_char(out, *c);
    }
    buffer_add_char(out, '`');
}

static void add_part(struct buffer *out, const char *before, struct slice text)
{
    if (!text.length)
        return;
    buffer_add_string(out, before);
    add_quoted(out, text);
}

static struct slice detail_of(const struct group *group)
{
    return (struct slice){group->detail, group->detail_length};
}

static void add_line(struct buffer *out, const struct group *group)
{
    buffer_printf(out, "\n%s%s", alert_kind_info(group->kind)->headline,
                  group->of_others ? ", for others" : "");
    add_part(out, ", sandbox ", slice_of(group->sandbox));
    add_part(out, ", secret ", slice_of(group->secret));
    if (group->taken.count > 1)
        buffer_printf(out, ", %llu times", (unsigned long long)group->taken.count);
    add_part(out, group->taken.count > 1 ? ", last: " : ": ", detail_of(group));
}

static json_t *describe(const struct group *group)
{
    // clang-format off
    return json_pack("{ss so so sb sI so so so}",
                     "kind", alert_kind_info(group->kind)->name,
                     "sandbox", json_text_or_null(slice_of(group->sandbox)),
                     "secret", json_text_or_null(slice_of(group->secret)),
                     "others", group->of_others,
                     "count", (json_int_t)group->taken.count,
                     "first", json_time(group->taken.first),
                     "last", json_time(group->last),
                     "detail", json_slice(detail_of(group)));
    // clang-format on
}

json_t *outbox_take(struct outbox *outbox, int64_t now, const char *machine)
{
    SCOPED_BUFFER(text);
    json_t *alerts = allocated(json_array());
    size_t lines[ALERT_KIND_COUNT] = {0}, unlisted = 0;
    buffer_add_string(&text, "eclusa");
    add_part(&text, " on ", slice_of(machine));
    BUFFER_FOREACH(struct group, group, &outbox->groups) {
        if (!group->waiting.count || now < group->quiet_until)
            continue;
        group->taken = group->waiting;
        group->waiting.count = 0;
        json_array_append_new(alerts, describe(group));
        if (lines[group->kind]++ < OUTBOX_LINES_MAX)
            add_line(&text, group);
        else
            unlisted++;
    }
    if (unlisted)
        buffer_printf(&text, "\nAnd %zu more.", unlisted);
    // clang-format off
    return allocated(json_pack("{ss sb ss sb sb sb so si so}",
                               "text", buffer_string(&text),
                               "mrkdwn", false,
                               "parse", "none",
                               "link_names", false,
                               "unfurl_links", false,
                               "unfurl_media", false,
                               "machine", json_printable(machine),
                               "pid", getpid(),
                               "alerts", alerts));
    // clang-format on
}

void outbox_confirm(struct outbox *outbox, int64_t quiet_until)
{
    BUFFER_FOREACH(struct group, group, &outbox->groups) {
        if (group->taken.count && !alert_kind_info(group->kind)->urgent)
            group->quiet_until = quiet_until;
        group->taken.count = 0;
    }
}

void outbox_put_back(struct outbox *outbox)
{
    BUFFER_FOREACH(struct group, group, &outbox->groups) {
        if (group->taken.count)
            group->waiting =
                (struct events){group->taken.count + group->waiting.count, group->taken.first};
        group->taken.count = 0;
    }
}
