/* One record on one line. The file may have been written by anyone. */
#include "cli/log.h"
#include "common/text.h"

#include <stdio.h>

#define DELETE '\x7f'
#define DIGEST_SHOWN 12

/* What has its own place on the line, or is only in the JSON. All else follows as KEY=VALUE. */
#define PLACED "time,kind,sandbox,decision,action,method,scheme,host,port,path,status,reason"
#define UNSHOWN \
    "seq,id,chain,begins,follows,unchained,unchained_digest,client,profile,address,secret_version"

/* Quoted, if it could pass for more than one field. */
static void add_word(struct buffer *out, struct slice text)
{
    if (slice_has(text, ' ') || slice_has(text, '"'))
        text_add_json(out, text);
    else
        text_add_printable(out, text);
}

static void add_field(struct buffer *out, const json_t *record, const char *key)
{
    if (record_text(record, key).length) {
        buffer_add_char(out, ' ');
        add_word(out, record_text(record, key));
    }
}

static void add_url(struct buffer *out, const json_t *record)
{
    struct slice scheme = record_text(record, "scheme"), host = record_text(record, "host");
    long long port = json_count(record, "port");
    SCOPED_BUFFER(url);
    if (host.length) {
        buffer_add(&url, scheme);
        buffer_printf(&url, "%s%s", scheme.length ? "://" : "", slice_has(host, ':') ? "[" : "");
        buffer_add(&url, host);
        buffer_add_string(&url, slice_has(host, ':') ? "]" : "");
        if (port != (slice_is(scheme, "https") ? 443 : slice_is(scheme, "http") ? 80 : 0))
            buffer_printf(&url, ":%lld", port);
    }
    buffer_add(&url, record_text(record, "path"));
    if (buffer_length(&url)) {
        buffer_add_char(out, ' ');
        add_word(out, buffer_slice(&url));
    }
}

static void add_others(struct buffer *out, const json_t *record, bool is_admin)
{
    const char *key;
    const json_t *value;
    json_object_foreach((json_t *)record, key, value) {
        bool is_digest = strcmp(key, "policy") == 0 || strcmp(key, "ca") == 0;
        if (slice_lists(SLICE(PLACED "," UNSHOWN), ',', slice_of(key)) ||
            (is_digest && !is_admin) || (json_is_integer(value) && !json_integer_value(value)))
            continue;
        CLEANUP(string_free)
        char *dump =
            json_is_string(value) ? NULL : json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT);
        struct slice text = dump ? slice_of(dump) : record_text(record, key);
        buffer_add_char(out, ' ');
        add_word(out, slice_of(key));
        buffer_add_char(out, '=');
        add_word(out, is_digest ? slice_first(text, DIGEST_SHOWN) : text);
    }
}

static void print_verdict_of(const json_t *record, struct slice kind)
{
    struct slice decision = record_text(record, "decision");
    if (slice_is(kind, "admin"))
        print_coloured(PLAIN, "admin");
    else if (slice_is(kind, "open"))
        print_coloured(GREEN, "open ");
    else if (slice_is(decision, "allow"))
        print_coloured(record_text(record, "reason").length ? YELLOW : GREEN, "allow");
    else if (slice_is(decision, "ask"))
        print_coloured(YELLOW, "ask  ");
    else
        print_coloured(RED, slice_is(decision, "deny") ? "deny " : "?    ");
}

void record_print(const json_t *record)
{
    struct slice kind = record_text(record, "kind"), sandbox = record_text(record, "sandbox");
    SCOPED_BUFFER(line);
    add_word(&line, record_text(record, "time"));
    printf("%s ", buffer_string(&line));
    print_verdict_of(record, kind);

    buffer_truncate(&line, 0);
    add_word(&line, sandbox.length ? sandbox : SLICE("-"));
    add_field(&line, record, "action");
    add_field(&line, record, "method");
    add_url(&line, record);
    if (json_count(record, "status"))
        buffer_printf(&line, " %lld", json_count(record, "status"));
    add_field(&line, record, "reason");
    add_others(&line, record, slice_is(kind, "admin"));
    printf(" %s\n", buffer_string(&line));
}

/* A line of ours passes byte for byte, so the output can still be verified. */
void record_print_json(const json_t *record, struct slice line)
{
    SCOPED_BUFFER(out);
    text_add_printable(&out, line);
    if (buffer_length(&out) != line.length) {
        CLEANUP(string_free)
        char *ascii = allocated(json_dumps(record, JSON_COMPACT | JSON_ENSURE_ASCII));
        buffer_truncate(&out, 0);
        for (const char *c = ascii; *c; c++)
            buffer_add(&out, *c == DELETE ? SLICE("\\u007f") : (struct slice){c, 1});
    }
    puts(buffer_string(&out));
}
