/* What a request counts as, before any rule is looked at. */
#include "policy/decide.h"

bool method_is_never_forwarded(struct slice method)
{
    /* The first two send the request back, credential and all. */
    return slice_is_nocase(method, "TRACE") || slice_is_nocase(method, "TRACK") ||
           slice_is_nocase(method, "CONNECT");
}

/* So that allowing GET allows only reading. */
static struct slice effective_method(const struct head *request)
{
    bool reads =
        slice_is_nocase(request->method, "GET") || slice_is_nocase(request->method, "HEAD");
    bool has_body = request->body == BODY_STREAMED || request->length;
    if (request->websocket)
        return SLICE("WEBSOCKET");
    return reads && has_body ? SLICE("POST") : request->method;
}

bool question_set_request(struct question *question, const struct head *request,
                          struct error *error)
{
    path_read(&question->path, target_path(request->url.target));
    question->sent_method = request->method;
    question->methods[0] = effective_method(request);
    question->method_count = 1;
    if (slice_is_nocase(request->method, "WEBSOCKET"))
        return fail(error, "WEBSOCKET is a policy's word for a handshake, not a method to send");

    for (size_t i = 0; i < request->count; i++) {
        if (request->fields[i].kind != FIELD_METHOD_OVERRIDE)
            continue;
        struct slice list = request->fields[i].value, method;
        while (http_list_next(&list, &method)) {
            if (!http_is_token(method))
                return fail(error, "a method override is not a method");
            if (question->method_count == QUESTION_METHODS_MAX)
                return fail(error, "the request has too many method overrides");
            question->methods[question->method_count++] = method;
        }
    }
    return true;
}

void question_free(struct question *question)
{
    path_free(&question->path);
}

struct place question_locate(const struct question *question, const struct address *address)
{
    if (question->to.host.literal)
        address = &question->to.host.address;
    if (!question->atlas ||
        (address && address_classify((struct endpoint){*address, question->to.port},
                                     question->machine) != ADDRESS_PUBLIC))
        return (struct place){0};
    return atlas_locate(question->atlas, address);
}
