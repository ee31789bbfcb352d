#include "policy/pause.h"

static bool read_kind(const struct node *item, enum alert_kind *kind, struct error *error)
{
    SCOPED_BUFFER(names);
    if (!node_expect_text(item, "an event", error))
        return false;
    for (*kind = 0; *kind < ALERT_PAUSING_COUNT; ++*kind) {
        const char *name = alert_kind_info(*kind)->name;
        if (slice_is(item->text, name))
            return true;
        buffer_printf(&names, "%s%s", *kind ? ", " : "", name);
    }
    return fail_at(item, error, "\"%.*s\" is not an event that can pause a sandbox; those are %s",
                   SLICE_ARGS(slice_first(item->text, IDENTIFIER_MAX)), buffer_string(&names));
}

bool pause_triggers_read(struct draft *draft, const struct node *list, struct span file,
                         uint32_t profile, struct error *error)
{
    bool listed[ALERT_PAUSING_COUNT] = {false};
    for (size_t i = 0; list && i < node_length(list); i++) {
        const struct node *item = node_item(list, i);
        struct pause_trigger row = {.profile = profile, .file = file, .line = item->line};
        if (!read_kind(item, &row.kind, error))
            return false;
        if (!listed[row.kind])
            BUFFER_PUSH(&draft->tables[TABLE_PAUSES], row);
        listed[row.kind] = true;
    }
    return true;
}

const struct pause_trigger *policy_pauses_on(const struct policy *policy, uint32_t profile,
                                             enum alert_kind kind)
{
    const struct span all = {0, (uint32_t)POLICY_ROWS(policy, TABLE_PAUSES, struct pause_trigger)};
    ROWS_FOREACH(struct pause_trigger, row, policy, TABLE_PAUSES, all)
        if (row->kind == kind && (row->profile == profile || row->profile == EVERY_PROFILE))
            return row;
    return NULL;
}
