#include "policy/review/traffic.h"

#include "common/json.h"
#include "common/log_reader.h"
#include "common/text.h"
#include "policy/explain.h"
#include "policy/review/concern.h"

#define PREAMBLE_LINES_MAX 1000 /* before the first record */
#define OPENINGS_SIZE_MAX (32 * MIB)
#define SWITCHING_PROTOCOLS 101

/* An `open` record, which stands for its request only if no closing record follows. */
struct opening {
    struct table_entry entry;
    size_t size;
    char text[]; /* the line, then the id */
};

struct reader {
    const struct traffic_logs *logs;
    traffic_visitor *visit;
    void *context;
    struct traffic_gaps *gaps;
    struct table openings;
    size_t openings_size;
    uint64_t records, strays; /* lines of this file that are records, and that are not */
};

static struct slice text_of(const json_t *record, const char *key)
{
    return slice_of(json_text(record, key));
}

/* What is absent, or no number from 0 to `max`, is 0. */
static uint64_t number_of(const json_t *record, const char *key, uint64_t max)
{
    long long number = json_count(record, key);
    return number > 0 && (uint64_t)number <= max ? (uint64_t)number : 0;
}

static enum reason reason_of(struct slice code)
{
    for (enum reason reason = REASON_NONE + 1; code.length && reason < REASON_COUNT; reason++)
        if (slice_is(code, reason_info(reason)->code))
            return reason;
    return REASON_NONE;
}

/* What an ask rule held counts as held, whatever came of it: a person's yes is not a rule. */
static enum reason reason_in(const json_t *record)
{
    enum reason reason = reason_of(text_of(record, "reason"));
    bool held = json_object_get(record, "approval") || slice_is(text_of(record, "decision"), "ask");
    return held && !reason_info(reason)->denial ? REASON_APPROVAL_REQUIRED : reason;
}

/* Whether any policy could have changed the outcome. */
static bool was_judged(const json_t *record, enum reason reason)
{
    struct slice host = text_of(record, "host");
    if (reason == REASON_UNIDENTIFIED || reason == REASON_HOST_MISMATCH)
        return false;
    /* A request whose body turned out to be malformed had been judged by its head. */
    if (reason == REASON_BAD_REQUEST)
        return json_object_get(record, "rule") != NULL;
    /* `eclusa doctor` asks for a name that is reserved never to exist. */
    if (slice_ends_with(host, SLICE(".eclusa.invalid")))
        return false;
    return !reason || (host.length && json_object_get(record, "method"));
}

/* A refused CONNECT is recorded as "http", but some refusals befall only a tunnel. */
static bool was_tunnel(const json_t *record, enum reason reason)
{
    if (!slice_is(text_of(record, "kind"), "http"))
        return true;
    if (reason == REASON_NOT_ALLOWED) /* by a rule that would have had it inspected */
        return json_object_get(record, "rule") != NULL;
    return json_object_get(record, "address") &&
           (reason == REASON_PRIVATE_ADDRESS || reason == REASON_ADDRESS_NOT_ALLOWED ||
            reason == REASON_GEO_NOT_ALLOWED);
}

static bool read_destination(const json_t *record, struct question *question)
{
    struct error unused;
    question->to.port = (uint16_t)number_of(record, "port", UINT16_MAX);
    if (!question->to.port || !host_parse(text_of(record, "host"), &question->to.host, &unused))
        return false;
    for (question->scheme = SCHEME_TCP; question->scheme <= SCHEME_HTTPS; question->scheme++)
        if (slice_is(text_of(record, "scheme"), scheme_name(question->scheme)))
            return true;
    return false;
}

static bool read_request(const json_t *record, struct recorded *recorded)
{
    struct question *question = &recorded->question;
    struct head request = {
        .method = text_of(record, "method"),
        .url.target = text_of(record, "path"),
        .websocket = number_of(record, "status", UINT16_MAX) == SWITCHING_PROTOCOLS,
        .length = number_of(record, "bytes_up", INT64_MAX),
    };
    /* When TLS with the client fails, the record has the CONNECT's method and the scheme inside. */
    if (question->scheme == SCHEME_TCP || slice_is(request.method, "CONNECT")) {
        bool tunnel = question->scheme == SCHEME_TCP && was_tunnel(record, recorded->reason);
        recorded->sight = tunnel ? SIGHT_TUNNEL : SIGHT_CONNECTION;
        question->scheme = SCHEME_TCP;
        return true;
    }
    struct error unused;
    recorded->sight = request.url.target.length ? SIGHT_REQUEST : SIGHT_METHOD;
    return http_is_token(request.method) && question_set_request(question, &request, &unused);
}

/* A code that this program does not know is as good as none. */
static struct place read_place(const json_t *record)
{
    struct place place = {.asn = (uint32_t)number_of(record, "asn", UINT32_MAX)};
    struct slice country = text_of(record, "country");
    struct error unused;
    return country.length && country_parse(country, &place, &unused)
               ? place
               : (struct place){.asn = place.asn};
}

static void hand_over(const struct reader *reader, struct recorded *recorded)
{
    const struct question *question = &recorded->question;
    const struct authority *to = &question->to;
    const struct address *address = to->host.literal ? &to->host.address : recorded->address;
    if (address && address_classify((struct endpoint){*address, to->port}, question->machine) ==
                       ADDRESS_PUBLIC)
        recorded->unknown =
            EVERY_FACT & ~place_facts(question->atlas->supposed) & ~reader->logs->facts;
    reader->visit(recorded, reader->context);
}

static void visit_record(struct reader *reader, const json_t *record)
{
    static const struct machine any_machine;
    struct atlas atlas = {read_place(record), reader->logs->dbs};
    struct slice profile = text_of(record, "profile"), dialled = text_of(record, "address");
    struct address address;
    struct recorded recorded = {
        .question = {.machine = &any_machine, .atlas = &atlas},
        .address = dialled.length ? &address : NULL,
        .profile = profile.length ? profile : SLICE(DEFAULT_PROFILE_NAME),
        .count = LARGER(number_of(record, "count", UINT32_MAX), 1),
        .reason = reason_in(record),
        .rule = text_of(record, "rule"),
        .secrets = text_of(record, "secret"),
        .policy = text_of(record, "policy"),
    };

    struct error unused;
    if (!was_judged(record, recorded.reason))
        reader->gaps->unjudged += recorded.count;
    else if ((!dialled.length || address_parse(dialled, &address)) &&
             identifier_check(recorded.profile, "profile", &unused) &&
             read_destination(record, &recorded.question) && read_request(record, &recorded))
        hand_over(reader, &recorded);
    else
        reader->gaps->unreadable++;
    question_free(&recorded.question);
}

static void drop_opening(struct reader *reader, struct table_entry *entry)
{
    struct opening *opening = CONTAINER_OF(entry, struct opening, entry);
    table_remove(&reader->openings, entry);
    reader->openings_size -= opening->size;
    free(opening);
}

/* Visits the oldest openings, until those that wait take no more than `size`. */
static void settle_openings(struct reader *reader, size_t size)
{
    while (reader->openings_size > size) {
        struct table_entry *entry = table_oldest(&reader->openings);
        const char *line = CONTAINER_OF(entry, struct opening, entry)->text;
        json_auto_t *record = json_loadb(line, (size_t)(entry->key.data - line), 0, NULL);
        visit_record(reader, record);
        drop_opening(reader, entry);
    }
}

static void hold_opening(struct reader *reader, struct slice id, struct slice line)
{
    size_t size = sizeof(struct opening) + line.length + id.length;
    struct opening *opening = allocate(size);
    opening->size = size;
    memcpy(opening->text, line.data, line.length);
    memcpy(opening->text + line.length, id.data, id.length);
    table_insert(&reader->openings, &opening->entry,
                 (struct slice){opening->text + line.length, id.length});
    reader->openings_size += size;
    settle_openings(reader, OPENINGS_SIZE_MAX);
}

static void read_line(struct reader *reader, struct slice line)
{
    line = text_skip_marks(line);
    slice_chop(&line, SLICE("\r"));
    if (!slice_trim(line).length)
        return;

    json_auto_t *record = json_loadb(line.data, line.length, JSON_REJECT_DUPLICATES, NULL);
    struct slice kind = text_of(record, "kind"), id = text_of(record, "id");
    struct table_entry *opening = id.length ? table_find(&reader->openings, id) : NULL;
    if (slice_is(kind, "open")) {
        if (opening) /* it was opened once already, to wait for approval */
            drop_opening(reader, opening);
        hold_opening(reader, id, line);
    } else if (slice_is(kind, "http") || slice_is(kind, "tunnel")) {
        if (opening)
            drop_opening(reader, opening);
        visit_record(reader, record);
    } else if (!slice_is(kind, "admin")) {
        reader->strays++;
        return;
    }
    reader->records++;
}

static bool end_file(struct reader *reader, const char *name, struct error *error)
{
    bool is_log = reader->records || !reader->strays;
    reader->gaps->unreadable += reader->strays;
    reader->records = reader->strays = 0;
    return is_log || fail(error,
                          "%s is not an audit log, which has one JSON record on each line, in "
                          "UTF-8; a compressed one can be piped to \"-\"",
                          name);
}

static bool read_files(struct reader *reader, struct error *error)
{
    CLEANUP(log_reader_close)
    struct log_reader log = log_reader_open(reader->logs->paths, reader->logs->count, false);
    struct log_line line;
    for (enum log_step step; (step = log_reader_next(&log, &line, error)) != LOG_END;) {
        if (step == LOG_FAILED)
            return false;
        if (step == LOG_LINE && line.overlong)
            reader->strays++;
        else if (step == LOG_LINE)
            read_line(reader, line.text);
        bool is_hopeless = !reader->records && reader->strays > PREAMBLE_LINES_MAX;
        if ((step == LOG_FILE_END || is_hopeless) && !end_file(reader, log.name, error))
            return false;
    }
    return true;
}

static void free_opening(struct table_entry *entry)
{
    free(CONTAINER_OF(entry, struct opening, entry));
}

static void reader_free(struct reader *reader)
{
    table_clear(&reader->openings, free_opening);
}

bool traffic_read(const struct traffic_logs *logs, traffic_visitor *visit, void *context,
                  struct traffic_gaps *gaps, struct error *error)
{
    CLEANUP(reader_free)
    struct reader reader = {.logs = logs, .visit = visit, .context = context, .gaps = gaps};
    *gaps = (struct traffic_gaps){0};
    if (!read_files(&reader, error))
        return false;
    settle_openings(&reader, 0);
    return true;
}

bool traffic_decide(const struct policy *policy, const struct recorded *recorded,
                    const struct question *question, struct decision *decision)
{
    if (recorded->sight == SIGHT_CONNECTION) {
        policy_decide(policy, question, NULL, decision);
        if (decision->verdict == VERDICT_ALLOW && !decision->tunnel)
            return true;
    }
    policy_rehearse(policy, question, recorded->address, decision);
    if (recorded->sight != SIGHT_METHOD)
        return true;

    SCOPED_BUFFER(rules);
    concern_find(policy, question, &rules);
    BUFFER_FOREACH(const struct concern, concern, &rules) {
        if (concern->applies && concern->rule->paths.count)
            return false;
    }
    return true;
}

void traffic_add_url(const struct recorded *recorded, struct buffer *out)
{
    const struct question *question = &recorded->question;
    bool has_path = recorded->sight == SIGHT_REQUEST;
    question_add_url(question, has_path ? question_shown_path(question) : SLICE(""), out);
}
