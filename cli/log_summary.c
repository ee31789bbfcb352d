/* eclusa log --summary */
#include "cli/log.h"

#include "cli/figure.h"

#include <stdio.h>

/* No host can have these names. */
#define NO_NAME "(none)"
#define OTHERS "(others)"

#define TIME_LENGTH 24

struct total {
    struct table_entry entry;
    int64_t requests, denied, failed, bytes_up, bytes_down;
    char last[TIME_LENGTH + 1];
    char host[];
};

static struct total *total_for(struct host_summary *summary, struct slice host)
{
    struct table_entry *entry = table_find(&summary->hosts, host);
    if (entry)
        return CONTAINER_OF(entry, struct total, entry);
    if (summary->hosts.count >= SUMMARY_HOSTS_MAX && !slice_is(host, OTHERS))
        return total_for(summary, SLICE(OTHERS));
    struct total *total = allocate(sizeof *total + host.length + 1);
    memcpy(total->host, host.data, host.length);
    table_insert(&summary->hosts, &total->entry, (struct slice){total->host, host.length});
    return total;
}

static void add_to(int64_t *sum, int64_t amount)
{
    if (amount > 0 && __builtin_add_overflow(*sum, amount, sum))
        *sum = INT64_MAX;
}

/* An `open` record has no outcome yet; its request counts when it ends. */
void host_summary_add(struct host_summary *summary, const json_t *record)
{
    struct slice kind = record_text(record, "kind");
    if (!slice_is(kind, "http") && !slice_is(kind, "tunnel"))
        return;
    struct slice host = slice_first(record_text(record, "host"), HOST_LENGTH_MAX);
    struct total *total = total_for(summary, host.length ? host : SLICE(NO_NAME));
    int64_t count = LARGER(json_count(record, "count"), 1);
    add_to(&total->requests, count);
    if (record_is_refusal(record))
        add_to(&total->denied, count);
    else if (record_text(record, "reason").length)
        add_to(&total->failed, count);
    add_to(&total->bytes_up, json_count(record, "bytes_up"));
    add_to(&total->bytes_down, json_count(record, "bytes_down"));
    if (strcmp(json_text(record, "time"), total->last) > 0)
        snprintf(total->last, sizeof total->last, "%s", json_text(record, "time"));
}

static int compare_totals(const void *left, const void *right)
{
    const struct total *a = *(const struct total *const *)left;
    const struct total *b = *(const struct total *const *)right;
    return a->requests != b->requests ? (a->requests > b->requests ? -1 : 1)
                                      : slice_compare(a->entry.key, b->entry.key);
}

static json_t *describe(const struct total *total)
{
    return json_pack("{so sI sI sI sI sI so}", "host", json_slice(total->entry.key), "requests",
                     (json_int_t)total->requests, "denied", (json_int_t)total->denied, "failed",
                     (json_int_t)total->failed, "bytes_up", (json_int_t)total->bytes_up,
                     "bytes_down", (json_int_t)total->bytes_down, "last",
                     json_printable(total->last));
}

void host_summary_print(const struct host_summary *summary)
{
    size_t count = summary->hosts.count;
    void **totals = allocate((count + 1) * sizeof *totals);
    struct table_entry *entry = table_oldest(&summary->hosts);
    for (size_t i = 0; i < count; i++, entry = table_newer(entry))
        totals[i] = CONTAINER_OF(entry, struct total, entry);
    qsort(totals, count, sizeof *totals, compare_totals);

    json_auto_t *list = allocated(json_array());
    if (!log_wants_json)
        print_line("%9s %8s %8s %8s %8s  %-19s  %s", "REQUESTS", "DENIED", "FAILED", "UP", "DOWN",
                   "LAST (UTC)", "HOST");
    for (size_t i = 0; i < count; i++) {
        const struct total *total = totals[i];
        if (log_wants_json)
            json_array_append_new(list, describe(total));
        else
            print_line("%9lld %8lld %8lld %8s %8s  %-19.19s  %s", (long long)total->requests,
                       (long long)total->denied, (long long)total->failed,
                       figure_of_bytes((double)total->bytes_up).text,
                       figure_of_bytes((double)total->bytes_down).text, total->last, total->host);
    }
    if (log_wants_json)
        print_json(list);
    free(totals);
}

static void free_total(struct table_entry *entry)
{
    free(CONTAINER_OF(entry, struct total, entry));
}

void host_summary_free(struct host_summary *summary)
{
    table_clear(&summary->hosts, free_total);
}
