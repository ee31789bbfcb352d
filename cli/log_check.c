#include "cli/log_check.h"

#include "common/json.h"
#include "proxy/keeper/audit_log.h"
#include "proxy/keeper/audit_rotation.h"

#include <inttypes.h>

struct place {
    const char *file; /* NULL for the log as a whole */
    uint64_t line;
};

/* The lines since the last chained record of this file. */
struct interlude {
    uint64_t first_line, lines, size;
    uint64_t count[UNCHAINED_KINDS], first[UNCHAINED_KINDS];
    struct buffer bytes; /* while they are few enough to have a digest */
    uint64_t last_seq;
    bool is_misnumbered;
    bool ends_broken; /* in a torn line that has a line ending, which a crash does not leave */
};

/* A list that holds only so many. */
struct remarks {
    json_t *list;
    uint64_t count;
};

struct checker {
    struct chain *chain;
    struct check_wishes wishes;
    const char *file;
    struct remarks problems, notes;
    struct interlude interlude;

    /* After a record that is out of place, the chain carries on from one of these. */
    struct chain_head previous, furthest;
    struct link computed; /* what the previous record's link should have been */

    uint64_t first_seq, dropped_through;
    uint64_t files, chained, verified, keyless, preamble;
    bool starts_late, is_stream, met_head;
};

PRINTF_LIKE(4, 5)
static json_t *remark(struct remarks *remarks, const char *kind, struct place place,
                      const char *format, ...)
{
    if (++remarks->count > CHECK_REMARKS_MAX)
        return NULL;
    struct error text;
    va_list arguments;
    va_start(arguments, format);
    error_set_list(&text, format, arguments);
    va_end(arguments);
    json_t *item = json_pack("{ss so* so* so}", "kind", kind, "file",
                             place.file ? json_printable(place.file) : NULL, "line",
                             place.file ? json_integer((json_int_t)place.line) : NULL, "message",
                             json_printable(text.message));
    json_array_append_new(remarks->list, item);
    return item;
}

static const struct place nowhere;

static struct place at(const struct checker *checker, uint64_t line)
{
    return (struct place){checker->file, line};
}

static void report_missing(struct checker *checker, struct place place, uint64_t first,
                           uint64_t last, const char *kind, const char *why)
{
    CLEANUP(string_free)
    char *which = first == last
                      ? string_format("record %" PRIu64 " is", first)
                      : string_format("records %" PRIu64 " to %" PRIu64 " are", first, last);
    json_t *item = remark(&checker->problems, kind, place, "%s missing%s", which, why);
    json_object_set_new(item, "first", json_integer((json_int_t)first));
    json_object_set_new(item, "last", json_integer((json_int_t)last));
}

static void add_unchained(struct checker *checker, const struct log_line *line)
{
    struct interlude *interlude = &checker->interlude;
    uint64_t seq, before = interlude->last_seq ? interlude->last_seq : checker->previous.seq;
    enum unchained_kind kind = chain_classify(line->text, &seq);
    if (!interlude->lines++)
        interlude->first_line = line->number;
    if (!interlude->count[kind]++)
        interlude->first[kind] = line->number;
    if (seq) {
        interlude->is_misnumbered |= checker->chained && seq != before + 1;
        interlude->last_seq = seq;
    }
    interlude->ends_broken = kind == UNCHAINED_TORN && line->ended;
    interlude->size += line->size;
    if (interlude->size <= UNCHAINED_DIGEST_MAX) {
        buffer_add(&interlude->bytes, line->text);
        buffer_add_char(&interlude->bytes, '\n');
    }
}

static void end_interlude(struct checker *checker)
{
    buffer_free(&checker->interlude.bytes);
    checker->interlude = (struct interlude){0};
}

/* Lines that a chained record vouches for, or that end a file. */
static void judge_interlude(struct checker *checker)
{
    const struct interlude *interlude = &checker->interlude;
    const uint64_t *count = interlude->count, *first = interlude->first;
    if (count[UNCHAINED_RECORD])
        remark(&checker->problems, "stripped", at(checker, first[UNCHAINED_RECORD]),
               "records that should have a link have none (%" PRIu64 " from here)",
               count[UNCHAINED_RECORD]);
    else if (interlude->is_misnumbered)
        remark(&checker->problems, "inserted", at(checker, first[UNCHAINED_KEYLESS]),
               "a record without the key is out of sequence");
    if (count[UNCHAINED_JUNK])
        remark(&checker->problems, "inserted", at(checker, first[UNCHAINED_JUNK]),
               "this line is neither a record nor the start of one");
    if (count[UNCHAINED_TORN])
        remark(&checker->notes, "torn", at(checker, first[UNCHAINED_TORN]),
               "a record was cut short, as by a crash");
    checker->keyless += count[UNCHAINED_KEYLESS];
    if (interlude->last_seq)
        checker->previous.seq = interlude->last_seq;
}

static bool vouches(const struct chain_marks *marks, const struct interlude *interlude)
{
    return marks->unchained == interlude->size &&
           (!marks->digest.text[0] ||
            strcmp(marks->digest.text, digest_of(buffer_slice(&interlude->bytes)).text) == 0);
}

static void meet_interlude(struct checker *checker, const struct chained_line *record,
                           uint64_t line)
{
    const struct interlude *interlude = &checker->interlude;
    if (!interlude->size && !record->marks.unchained)
        return;
    if (vouches(&record->marks, interlude)) {
        if (!checker->chained && record->marks.start == START_FILE)
            checker->preamble += interlude->lines;
        else
            judge_interlude(checker);
    } else if (!interlude->size) {
        remark(&checker->problems, "removed", at(checker, line),
               "unchained lines that stood before this record are missing");
    } else if (interlude->count[UNCHAINED_RECORD] && !record->marks.unchained) {
        judge_interlude(checker);
    } else {
        bool is_new = !record->marks.unchained && record->seq == checker->previous.seq + 1;
        remark(
            &checker->problems, is_new ? "inserted" : "edited", at(checker, interlude->first_line),
            "what stands from here to line %" PRIu64 " was not there when that was written", line);
    }
    end_interlude(checker);
}

static bool comes_after(struct checker *checker, const struct chained_line *record,
                        struct link link)
{
    return link_equal(chain_link(checker->chain, link, record->covered), record->link);
}

/* A record that turns up late was reported as missing. */
static bool withdraw_gap(struct checker *checker, uint64_t seq)
{
    size_t i;
    json_t *item;
    json_array_foreach(checker->problems.list, i, item) {
        uint64_t first = (uint64_t)json_count(item, "first"),
                 last = (uint64_t)json_count(item, "last");
        if (first == seq && last == seq) {
            json_array_remove(checker->problems.list, i);
            checker->problems.count--;
        }
        if (first && first <= seq && seq <= last)
            return true;
    }
    return false;
}

static void explain_break(struct checker *checker, const struct chained_line *record, uint64_t line)
{
    struct place place = at(checker, line);
    uint64_t seq = record->seq, reached = LARGER(checker->previous.seq, checker->furthest.seq);
    bool opens_file = record->marks.start == START_FOLLOWS;
    if (seq == checker->previous.seq + 1 || seq == reached + 1)
        remark(&checker->problems, "edited", place, "record %" PRIu64 " was edited or forged", seq);
    else if (seq > reached && opens_file)
        report_missing(checker, place, reached + 1, seq - 1, "missing_file",
                       ": a rotated file was removed, or the end of one was cut");
    else if (seq > reached)
        report_missing(checker, place, reached + 1, seq - 1, "removed", "");
    else if (withdraw_gap(checker, seq))
        remark(&checker->problems, "reordered", place, "record %" PRIu64 " is out of order", seq);
    else
        remark(&checker->problems, "inserted", place,
               "record %" PRIu64 " comes a second time, or is forged", seq);
}

/* For a record that names the link before it, and so can be verified alone. */
static bool check_start(struct checker *checker, const struct chained_line *record, uint64_t line)
{
    const struct chain_marks *marks = &record->marks;
    bool is_sound = comes_after(checker, record, marks->follows);
    if (!is_sound) {
        remark(&checker->problems, "edited", at(checker, line),
               "record %" PRIu64 " was edited or forged", record->seq);
    } else if (!checker->chained) {
        checker->met_head |=
            marks->start == START_FOLLOWS && link_equal(marks->follows, checker->wishes.head.link);
    } else if (marks->start == START_STREAM && checker->is_stream) {
        remark(&checker->notes, "instance", at(checker, line),
               "another instance's chain begins, which says nothing of the one before");
        checker->furthest = (struct chain_head){0};
    } else if (marks->start != START_FOLLOWS) {
        remark(&checker->problems, "restarted", at(checker, line),
               "the chain begins again, so whatever came just before may have been cut");
        checker->furthest = (struct chain_head){0};
    } else if (!link_equal(marks->follows, checker->previous.link) ||
               record->seq != checker->previous.seq + 1) {
        explain_break(checker, record, line);
    }
    if (marks->start != START_FOLLOWS)
        checker->is_stream = marks->start == START_STREAM;
    return is_sound;
}

static bool check_link(struct checker *checker, const struct chained_line *record, uint64_t line)
{
    if (!checker->chained) /* what came before is missing, which the end of the check explains */
        return false;
    struct link due = chain_link(checker->chain, checker->previous.link, record->covered);
    bool follows = link_equal(due, record->link);
    if (follows && record->seq == checker->previous.seq + 1)
        return true;
    /* One fault is reported once, and not again for the sound record after it. */
    if (checker->problems.count && (follows || comes_after(checker, record, checker->computed) ||
                                    comes_after(checker, record, checker->furthest.link)))
        return true;
    explain_break(checker, record, line);
    checker->computed = due;
    return false;
}

/* What a verified record says of those that the log lacks. */
static void note_absences(struct checker *checker, const struct log_line *line)
{
    if (!slice_contains(line->text, SLICE("\"action\":")))
        return;
    json_auto_t *record = json_loadb(line->text.data, line->text.length, 0, NULL);
    const char *action = json_text(record, "action");
    if (strcmp(action, ROTATION_ACTION) == 0)
        checker->dropped_through =
            LARGER(checker->dropped_through, (uint64_t)json_count(record, "dropped_through"));
    else if (strcmp(action, LOSS_ACTION) == 0)
        remark(&checker->notes, "lost", at(checker, line->number),
               "records from before this one (%lld) were lost, while the log could not be written",
               json_count(record, "count"));
}

static void check_line(struct checker *checker, const struct log_line *line)
{
    struct chained_line record;
    if (line->overlong || !chain_parse(line->text, &record)) {
        add_unchained(checker, line);
        return;
    }
    enum chain_start start = record.marks.start;
    if (!checker->chained) {
        const struct interlude *interlude = &checker->interlude;
        checker->starts_late = start == START_NONE || start == START_FOLLOWS;
        checker->first_seq = record.seq - SMALLER(record.seq, interlude->count[UNCHAINED_KEYLESS]);
        if (start == START_NONE && !checker->wishes.is_excerpt)
            remark(&checker->problems, "removed", at(checker, line->number),
                   "the start of this file is missing");
    }
    meet_interlude(checker, &record, line->number);

    if (start == START_NONE ? check_link(checker, &record, line->number)
                            : check_start(checker, &record, line->number)) {
        checker->verified++;
        checker->met_head |= record.seq == checker->wishes.head.linked &&
                             link_equal(record.link, checker->wishes.head.link);
        note_absences(checker, line);
    }
    checker->chained++;
    checker->previous = (struct chain_head){record.seq, record.seq, record.link};
    if (record.seq > checker->furthest.seq)
        checker->furthest = checker->previous;
}

static void end_file(struct checker *checker)
{
    const struct interlude *interlude = &checker->interlude;
    checker->files++;
    if (!checker->chained)
        checker->preamble += interlude->lines;
    else if (interlude->ends_broken)
        remark(&checker->problems, "edited",
               at(checker, interlude->first_line + interlude->lines - 1),
               "this line is broken, and a crash would have left it without its ending");
    else
        judge_interlude(checker);
    end_interlude(checker);
}

static void judge_beginning(struct checker *checker)
{
    if (!checker->chained)
        remark(&checker->problems, "unchained", nowhere,
               "no record has a link, so none can be verified: the log is empty, is older than "
               "its chain, or was stripped");
    else if (checker->preamble)
        remark(&checker->notes, "unchained", nowhere,
               "the lines from before the chain began (%" PRIu64 ") cannot be verified",
               checker->preamble);
    if (!checker->starts_late || checker->first_seq <= 1)
        return;

    uint64_t last_absent = checker->first_seq - 1;
    if (checker->dropped_through)
        remark(&checker->notes, "retention", nowhere,
               "retention removed the records up to %" PRIu64,
               SMALLER(checker->dropped_through, last_absent));
    if (checker->dropped_through >= last_absent)
        return;
    if (checker->wishes.is_excerpt)
        remark(&checker->notes, "excerpt", nowhere, "it starts at record %" PRIu64,
               checker->first_seq);
    else
        report_missing(checker, nowhere, checker->dropped_through + 1, last_absent, "missing_file",
                       ", and not by retention; if that is meant, say --excerpt");
}

static void judge_whole(struct checker *checker)
{
    judge_beginning(checker);
    uint64_t head = checker->wishes.head.linked;
    if (head && !checker->met_head && head < checker->first_seq)
        remark(&checker->problems, "head", nowhere,
               "the given head, record %" PRIu64 ", is older than all that is left, and proves "
               "nothing",
               head);
    else if (head && !checker->met_head)
        remark(&checker->problems, "cut", nowhere,
               "the given head, record %" PRIu64 ", is not in the log: its end was cut or replaced",
               head);
    if (checker->chained && !checker->verified) {
        checker->problems.count = 0;
        json_array_clear(checker->problems.list);
        remark(&checker->problems, "wrong_key", nowhere,
               "not one record verifies: this is another home's log, or all of it is forged");
    }
    if (checker->keyless)
        remark(&checker->notes, "keyless", nowhere,
               "edits of the policy that were recorded without the key (%" PRIu64 ") could have "
               "been written by anyone who can append to the log",
               checker->keyless);
}

static json_t *describe(const struct checker *checker)
{
    SCOPED_BUFFER(head);
    if (checker->verified) {
        buffer_printf(&head, "%" PRIu64 ":", checker->previous.linked);
        link_format(&head, checker->previous.link);
    }
    uint64_t omitted = checker->problems.count - json_array_size(checker->problems.list) +
                       checker->notes.count - json_array_size(checker->notes.list);
    return json_pack("{sb sI sI so sO sO sI}", "ok", !checker->problems.count, "verified",
                     (json_int_t)checker->verified, "files", (json_int_t)checker->files, "head",
                     json_text_or_null(buffer_slice(&head)), "problems", checker->problems.list,
                     "notes", checker->notes.list, "omitted", (json_int_t)omitted);
}

static void checker_free(struct checker *checker)
{
    end_interlude(checker);
    json_decref(checker->problems.list);
    json_decref(checker->notes.list);
}

json_t *log_check(struct log_reader *reader, struct chain *chain, struct check_wishes wishes,
                  struct error *error)
{
    CLEANUP(checker_free)
    struct checker checker = {
        .chain = chain,
        .wishes = wishes,
        .problems.list = allocated(json_array()),
        .notes.list = allocated(json_array()),
    };
    struct log_line line;
    for (enum log_step step; (step = log_reader_next(reader, &line, error)) != LOG_END;) {
        checker.file = reader->name;
        if (step == LOG_FAILED)
            return NULL;
        if (step == LOG_LINE)
            check_line(&checker, &line);
        else
            end_file(&checker);
    }
    if (reader->overtaken) {
        error_set(error, "a rotated file was removed before it could be read; try again");
        return NULL;
    }
    judge_whole(&checker);
    return allocated(describe(&checker));
}

bool chain_head_parse(struct slice text, struct chain_head *head)
{
    struct slice seq, link;
    return slice_cut(slice_trim(text), ':', &seq, &link) &&
           slice_to_number(seq, INT64_MAX, &head->linked) && head->linked &&
           link_parse(link, &head->link);
}
