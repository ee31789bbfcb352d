/* The admin socket's routes for approvals. docs/approvals.md describes them. */
#include "proxy/keeper/approvals.h"
#include "proxy/keeper/instance.h"

static unsigned refuse(json_t **reply, unsigned status, const char *code, const char *message)
{
    *reply = json_pack("{ssso}", "error", code, "message", json_printable(message));
    return status;
}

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

unsigned approvals_route(uid_t actor, struct slice method, struct slice path, struct slice body,
                         json_t **reply)
{
    struct slice id = path;
    bool lists = slice_is(path, ROUTE_APPROVALS);
    bool names_one = slice_skip(&id, SLICE(ROUTE_APPROVALS "/"));
    bool allows = names_one && slice_chop(&id, SLICE("/allow"));
    if (!lists && !allows && !(names_one && slice_chop(&id, SLICE("/deny"))))
        return refuse(reply, 404, "not_found", "there is no such route");
    if (!slice_is(method, lists ? "GET" : "POST"))
        return refuse(reply, 405, "method_not_allowed", "this route takes another method");
    if (lists) {
        *reply = approvals_describe();
        return 200;
    }

    struct error error;
    int64_t term = 0;
    json_t *described = NULL;
    if (!read_term(body, allows, &term, &error))
        return refuse(reply, 400, "bad_request", error.message);
    enum approval_result result = allows ? approvals_allow(id, term, actor, &described)
                                         : approvals_deny(id, actor, &described);
    if (result == APPROVAL_UNKNOWN)
        return refuse(reply, 404, "not_found", "no request with this ID is waiting");
    if (result == APPROVAL_NO_ROOM)
        return refuse(reply, 409, "too_many_approvals",
                      "too many approvals stand; withdraw one, or allow this request only once");
    *reply = json_pack("{so}", "approval", described);
    return 200;
}
