/* Keeps the latest batches of records, unread, for whoever watches this instance. */
#include "common/file.h"
#include "common/text.h"
#include "policy/preset.h"
#include "proxy/keeper/state.h"

/* Enough to show what has just happened; and enough to last from one reading to the next. */
#define UNWATCHED_SIZE_MAX (128 * KIB)
#define WATCHED_SIZE_MAX (2 * MIB)
#define WATCH_TIME (5 * SECOND)

struct batch {
    STAILQ_ENTRY(batch) link;
    size_t length;
    char lines[];
};

static STAILQ_HEAD(, batch) batches = STAILQ_HEAD_INITIALIZER(batches);
static size_t size;
static uint64_t added, dropped; /* batches, which are numbered from 1 */
static int64_t watched_until;

void feed_add(struct slice records)
{
    size_t most = clock_steady() < watched_until ? WATCHED_SIZE_MAX : UNWATCHED_SIZE_MAX;
    for (struct batch *oldest; size + records.length > most && (oldest = STAILQ_FIRST(&batches));) {
        STAILQ_REMOVE_HEAD(&batches, link);
        size -= oldest->length;
        dropped++;
        free(oldest);
    }
    struct batch *batch = reallocate(NULL, sizeof *batch + records.length);
    batch->length = records.length;
    memcpy(batch->lines, records.data, records.length);
    STAILQ_INSERT_TAIL(&batches, batch, link);
    size += records.length;
    added++;
}

/* An instance that was given no policy takes the home's as soon as there is one. */
static void add_policy_file(struct buffer *out)
{
    const char *named = home_named_policy(keeper.settings->policy);
    if (named && preset_find(slice_of(named)))
        return;
    CLEANUP(string_free) char *own = home_file(keeper.home, POLICY_FILE);
    CLEANUP(string_free) char *path = path_absolute(named ? named : own);
    buffer_add_string(out, ",\"policy_file\":");
    text_add_json(out, slice_of(path));
}

bool feed_describe(struct slice after, struct buffer *out)
{
    uint64_t seen = dropped, number = dropped;
    if (after.length && !slice_to_number(after, added, &seen))
        return false;
    watched_until = clock_steady() + WATCH_TIME;

    buffer_printf(out, "{\"last\":%llu,\"missed\":%s", (unsigned long long)added,
                  seen < dropped ? "true" : "false");
    add_policy_file(out);
    buffer_add_string(out, ",\"records\":[");
    const char *separator = "";
    const struct batch *batch;
    STAILQ_FOREACH(batch, &batches, link)
    {
        if (++number <= seen)
            continue;
        struct slice rest = {batch->lines, batch->length}, line;
        for (; slice_cut(rest, '\n', &line, &rest); separator = ",") {
            buffer_add_string(out, separator);
            buffer_add(out, line);
        }
    }
    buffer_add_string(out, "]}");
    return true;
}
