/* What /healthz and /readyz say. They have no password, so no name or path is in the reasons. */
#include "proxy/keeper/state.h"

static void object_if(bool condition, struct buffer *out, const char *reason)
{
    if (condition)
        buffer_printf(out, "%s\n", reason);
}

static bool conclude(struct buffer *out)
{
    bool well = !buffer_length(out);
    if (well)
        buffer_add_string(out, "ok\n");
    return well;
}

static bool lacks_workers(void)
{
    return keeper.ready && !keeper.stopping && !crew_answering();
}

bool health_write(struct buffer *out)
{
    object_if(lacks_workers(), out, "no worker answers");
    return conclude(out);
}

bool readiness_write(struct buffer *out)
{
    struct crew_totals totals;
    crew_count(&totals);
    object_if(!keeper.ready, out, "starting");
    object_if(keeper.ready && !sources_have_answered(), out,
              "a secret has had no value since the start");
    object_if(keeper.stopping, out, "draining");
    object_if(lacks_workers(), out, "no worker answers");
    object_if(auditor_failure(), out, "the audit log cannot be written");
    object_if(totals.short_of_descriptors, out, "short of descriptors");
    object_if(clock_wall() >= signer_expiry(), out, "the CA has expired");
    return conclude(out);
}
