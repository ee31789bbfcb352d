/* Counts a run's refusals by the command that would lift them, and prints them when it ends. */
#include "common/reason.h"
#include "common/text.h"
#include "common/wire.h"
#include "proxy/keeper/state.h"

#include <stdio.h>

#define KINDS_MAX 20

/* Refusals that have the same advice. */
static struct kind {
    enum reason reason;
    char *first, *advice;
    uint64_t count;
} kinds[KINDS_MAX];

static size_t kind_count;
static uint64_t total, unlisted;

static char *printable(struct slice text)
{
    SCOPED_BUFFER(out);
    text_add_printable(&out, slice_first(text, KIB));
    return slice_to_string(buffer_slice(&out));
}

bool summary_add(struct slice report)
{
    struct cursor body = {report, false};
    uint64_t reason = cursor_number(&body, 1);
    CLEANUP(string_free) char *subject = printable(cursor_take(&body));
    CLEANUP(string_free) char *advice = printable(cursor_take(&body));
    if (!cursor_finished(&body) || reason == REASON_NONE || reason >= REASON_COUNT)
        return false;

    struct kind *kind = kinds;
    while (kind < kinds + kind_count &&
           (kind->reason != reason || strcmp(kind->advice, advice) != 0))
        kind++;
    total++;
    if (kind == kinds + KINDS_MAX)
        unlisted++;
    else if (kind->count)
        kind->count++;
    else
        kinds[kind_count++] = (struct kind){(enum reason)reason, TAKE(subject), TAKE(advice), 1};
    return true;
}

void summary_print(void)
{
    if (total)
        report("%llu %s refused:", (unsigned long long)total,
               total == 1 ? "request was" : "requests were");
    for (const struct kind *kind = kinds; kind < kinds + kind_count; kind++) {
        fprintf(stderr, "  %s", *kind->first ? kind->first : "a request");
        if (kind->count > 1)
            fprintf(stderr, " and %llu like it", (unsigned long long)kind->count - 1);
        fprintf(stderr, " (%s)\n      %s\n", reason_info(kind->reason)->code, kind->advice);
    }
    if (unlisted)
        fprintf(stderr, "  and %llu more, which are in %s\n", (unsigned long long)unlisted,
                auditor_path());
}
