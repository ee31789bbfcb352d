/* eclusa doctor */
#include "cli/doctor.h"

#include "common/pattern.h"

static const struct {
    const char *name;
    enum colour colour;
} results[] = {
    [RESULT_OK] = {"ok", GREEN},
    [RESULT_FAILED] = {"failed", RED},
    [RESULT_UNCHECKED] = {"unchecked", YELLOW},
};

static struct examination given;
static bool wants_json, any_failed;

void doctor_note(const struct examination *examination, const char *check, enum result result,
                 const char *format, ...)
{
    struct error text;
    va_list arguments;
    va_start(arguments, format);
    error_set_list(&text, format, arguments);
    va_end(arguments);

    any_failed |= result == RESULT_FAILED;
    json_array_append_new(examination->findings,
                          json_pack("{ss ss so}", "check", check, "result", results[result].name,
                                    "message", json_printable(text.message)));
    if (wants_json)
        return;
    print_coloured(results[result].colour, results[result].name);
    print_line("%*s%-8s %s", (int)(sizeof "unchecked" - strlen(results[result].name)), "", check,
               text.message);
}

static bool read_target(const char *text, uint16_t usual_port, struct authority *to,
                        struct error *error)
{
    struct slice authority = slice_of(text);
    if (!host_strip_url(&authority, error))
        return false;
    to->port = usual_port;
    return authority_parse_or(authority, usual_port, to, error) ||
           host_parse(authority, &to->host, &(struct error){{0}});
}

struct authority doctor_target(const char *text, uint16_t usual_port)
{
    struct authority to = {0};
    read_target(text, usual_port, &to, &(struct error){{0}});
    return to;
}

static bool take_target(const char *value, void *target, struct error *error)
{
    return read_target(value, 1, &(struct authority){0}, error) &&
           take_strings(value, target, error);
}

static bool take_server(const char *value, void *target, struct error *error)
{
    return take_target(value, target, error) &&
           (doctor_target(value, 1).host.literal || fail(error, "\"%s\" is not an address", value));
}

static enum status doctor(struct invocation *invocation)
{
    (void)invocation;
    given.findings = allocated(json_array());
    doctor_check_proxy(&given);
    doctor_check_leaks(&given);
    CLEANUP(json_decref_at)
    json_t *all = json_pack("{sb so}", "ok", !any_failed, "checks", given.findings);
    if (wants_json)
        print_json(all);
    return any_failed ? STATUS_NO : STATUS_YES;
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "From inside a sandbox, check that it is set up and sealed",
    .description =
        "It contacts only the proxy and the targets that you name, so some checks need one.\n"
        "Exits with 1 if a check fails.",
    .example = "eclusa doctor --allowed api.acme.example --direct 192.0.2.7:443 --dns 192.0.2.53",
    .options =
        (struct option[]){
            PROXY_OPTION(&given.proxy),
            {"allowed", "HOST[:PORT]", "the proxy should pass a GET of / there", take_target,
             &given.allowed, .repeats = true},
            {"denied", "HOST[:PORT]", "the proxy should refuse it", take_target, &given.denied,
             .repeats = true},
            {"direct", "HOST[:PORT]", "should be out of reach without the proxy", take_target,
             &given.direct, .repeats = true},
            {"dns", "IP[:PORT]", "a DNS server that should be out of reach", take_server,
             &given.dns, .repeats = true},
            {"timeout", "TIME", "for each step", take_duration, &given.patience, "3s"},
            JSON_OPTION(&wants_json),
            {0},
        },
    .needs_no_home = true,
    .run = doctor,
};
