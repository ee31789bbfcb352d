/* Lists the sandboxes being served and what they have used, from memory and a page at a time. */
#include "common/json_line.h"
#include "common/text.h"
#include "proxy/keeper/state.h"
#include "sandbox/usage.h"

#define PAGE_SANDBOXES_MAX 500

static int64_t used_of(const struct account *account, struct limit limit, int64_t now)
{
    if (limit.measure != MEASURE_CONNECTIONS) {
        struct reading reading = usage_read_window(&account->windows[limit.measure][limit.period]);
        return period_is_over(limit.period, reading.opened, now) ? 0 : reading.used;
    }
    int64_t total = 0;
    for (size_t i = 0; i < keeper.settings->worker.count; i++)
        total += account->connections[i];
    return total;
}

static void add_budgets(struct buffer *out, const struct sandbox *sandbox, int64_t now)
{
    uint32_t profile;
    struct limits limits;
    if (!policy_find_profile(keeper.policy, slice_of(sandbox->profile), &profile))
        return;
    policy_limits(keeper.policy, profile, &limits);
    BUFFER_FOREACH(struct limit, own, &sandbox->limits)
        limits_lower(&limits, *own);

    const char *separator = "";
    for (enum measure measure = 0; measure < MEASURE_COUNT; measure++) {
        for (enum period period = 0; period < PERIOD_COUNT; period++) {
            struct limit limit = {measure, period, limits.most[measure][period]};
            if (limit.most == UNLIMITED)
                continue;
            buffer_printf(out, "%s{\"limit\":\"", separator);
            limit_format(out, limit);
            buffer_printf(out, "\",\"used\":%lld,\"most\":%lld}",
                          (long long)used_of(resident_account(sandbox->name), limit, now),
                          (long long)limit.most);
            separator = ",";
        }
    }
}

static void add_sandbox(struct buffer *out, const struct sandbox *sandbox, int64_t now)
{
    buffer_add_string(out, "{\"name\":");
    text_add_json(out, slice_of(sandbox->name));
    json_line_string(out, "state",
                     sandbox_is_paused(sandbox, residents_halt()) ? "paused" : "active");
    json_line_string(out, "profile", sandbox->profile);
    json_line_string(out, "group", sandbox->group);
    buffer_add_string(out, ",\"budgets\":[");
    add_budgets(out, sandbox, now);
    buffer_add_string(out, "]}");
}

bool roster_describe(struct slice after, struct buffer *out)
{
    CLEANUP(string_free) char *name = after.length ? slice_to_string(after) : NULL;
    if (name && !resident_sandbox(name))
        return false;

    int64_t now = clock_wall();
    const struct sandbox *sandbox = resident_after(name);
    buffer_add_string(out, "{\"sandboxes\":[");
    for (size_t count = 0; sandbox && count < PAGE_SANDBOXES_MAX; count++) {
        buffer_add_string(out, count ? "," : "");
        add_sandbox(out, sandbox, now);
        sandbox = resident_after(sandbox->name);
    }
    buffer_printf(out, "],\"more\":%s}", sandbox ? "true" : "false");
    return true;
}
