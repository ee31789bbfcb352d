/* The admin socket's routes for approvals. docs/approvals.md describes them. */
#include "proxy/keeper/admin_call.h"
#include "proxy/keeper/approvals.h"
#include "proxy/keeper/instance.h"

/* A key that is misspelt must not pass for one that is left out. */
static bool read_term(struct slice body, bool allows, int64_t *term, struct error *error)
{
    CLEANUP(json_decref_at)
    json_t *arguments = body.length
                            ? json_loadb(body.data, body.length, JSON_REJECT_DUPLICATES, NULL)
                            : json_object();
    const char *text = NULL;
    if (!arguments || json_unpack(arguments, "{s?s !}", "for", &text) != 0 || (text && !allows))
        return fail(error, allows ? "the body is {}, or like {\"for\":\"1h\"}" : "the body is {}");
    if (text && !duration_parse(slice_of(text), term, error))
        return false;
    return *term <= STANDING_TIME_MAX ||
           fail(error, "an approval can stand for at most %d days; for longer, write an allow rule",
                (int)(STANDING_TIME_MAX / DAY));
}

enum call_state approvals_route(struct call *call, struct slice path)
{
    struct slice id = path;
    bool lists = slice_is(path, ROUTE_APPROVALS);
    bool names_one = slice_skip(&id, SLICE(ROUTE_APPROVALS "/"));
    bool allows = names_one && slice_chop(&id, SLICE("/allow"));
    if (!lists && !allows && !(names_one && slice_chop(&id, SLICE("/deny"))))
        return call_refuse_route(call, false);
    if (!slice_is(call->request->method, lists ? "GET" : "POST"))
        return call_refuse_route(call, true);
    if (lists)
        return call_respond(call, 200, approvals_describe());

    struct error error;
    int64_t term = 0;
    json_t *described = NULL;
    if (!read_term(buffer_slice(&call->body), allows, &term, &error))
        return call_refuse(call, 400, "bad_request", error.message);
    enum approval_result result = allows ? approvals_allow(id, term, call->actor, &described)
                                         : approvals_deny(id, call->actor, &described);
    if (result == APPROVAL_UNKNOWN)
        return call_refuse(call, 404, "not_found", "no request with this ID is waiting");
    if (result == APPROVAL_NO_ROOM)
        return call_refuse(
            call, 409, "too_many_approvals",
            "too many approvals stand; withdraw one, or allow this request only once");
    call->outcome = json_pack("{so}", "approval", described);
    return call_sync_workers(call);
}
