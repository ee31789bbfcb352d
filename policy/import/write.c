/* Gathers clauses that differ only in their hosts into rules, and spells the policy. */
#include "policy/import/importer.h"

#include "policy/decide.h"
#include "policy/item.h"

#include <stdlib.h>

#define COLUMNS 100

/* A clause, with what it is sorted by. Each rank is the index of the first clause that has it. */
struct row {
    const struct clause *clause;
    size_t profile_rank, rule_rank, index;
    const char *host; /* with its ports */
};

struct rank {
    struct table_entry entry;
    size_t first;
};

static size_t rank_of(struct importer *importer, struct slice key, size_t index)
{
    struct table_entry *entry = table_find(&importer->claims, key);
    if (entry)
        return CONTAINER_OF(entry, struct rank, entry)->first;
    struct rank *rank = import_allocate(importer, sizeof *rank);
    table_insert(&importer->claims, &rank->entry, slice_of(import_keep(importer, key)));
    return rank->first = index;
}

static void add_text(struct buffer *out, int indent, const char *key, const char *value)
{
    if (value) {
        buffer_printf(out, "%*s%s: ", indent, "", key);
        item_spell_scalar(out, slice_of(value));
        buffer_add_char(out, '\n');
    }
}

static void add_items(struct buffer *out, int indent, const char *words)
{
    for (struct slice rest = slice_of(words), word; slice_next(&rest, ' ', &word);) {
        buffer_printf(out, "%*s- ", indent, "");
        item_spell_scalar(out, word);
        buffer_add_char(out, '\n');
    }
}

/* On one line if they fit. */
static void add_list(struct buffer *out, int indent, const char *key, const char *words)
{
    if (!words)
        return;
    size_t start = buffer_length(out);
    buffer_printf(out, "%*s%s: [", indent, "", key);
    for (struct slice rest = slice_of(words), word; slice_next(&rest, ' ', &word);) {
        item_spell_scalar(out, word);
        buffer_add_string(out, rest.data ? ", " : "]\n");
    }
    if (buffer_length(out) - start <= COLUMNS)
        return;
    buffer_truncate(out, start);
    buffer_printf(out, "%*s%s:\n", indent, "", key);
    add_items(out, indent + 2, words);
}

/* All of a rule but its hosts. */
static void add_terms(struct buffer *out, int indent, const struct clause *clause)
{
    const struct credential *secret = clause->secret;
    add_list(out, indent, "methods", clause->methods);
    add_list(out, indent, "paths", clause->paths);
    add_text(out, indent, "tunnel", clause->tunnel ? "true" : NULL);
    add_text(out, indent, "secret", secret ? secret->name : NULL);
    add_text(out, indent, "optional", secret && secret->optional ? "true" : NULL);
    add_text(out, indent, "own_credential", secret && secret->exclusive ? "deny" : NULL);
    add_text(out, indent, "name", clause->name);
    add_text(out, indent, "reason", clause->reason);
    add_text(out, indent, "owner", clause->owner);
}

static void add_host(struct buffer *out, const struct clause *clause)
{
    bool bracketed = clause->range.bits == 128 && !address_is_ipv4(clause->range.first);
    if (clause->host)
        buffer_add_string(out, clause->host);
    else
        buffer_printf(out, bracketed ? "[%s]" : "%s", range_text(clause->range).text);

    if (clause->first_port == 1 && clause->last_port == UINT16_MAX)
        buffer_add_string(out, clause->verdict == VERDICT_DENY ? "" : ":*");
    else if (clause->first_port != clause->last_port)
        buffer_printf(out, ":%u-%u", clause->first_port, clause->last_port);
    else if (clause->first_port)
        buffer_printf(out, ":%u", clause->first_port);
}

/* Adds the clause's row, unless an earlier one says the same. */
static void add_row(struct importer *importer, size_t index, struct buffer *rows)
{
    const struct clause *clause = &CLAUSES(&importer->clauses)[index];
    struct row row = {clause, .index = index};
    SCOPED_BUFFER(key);
    buffer_printf(&key, "rank\n%s\n", clause->profile ? clause->profile : "");
    row.profile_rank = clause->profile ? 1 + rank_of(importer, buffer_slice(&key), index) : 0;

    buffer_printf(&key, "%d\n", clause->verdict);
    size_t bare = buffer_length(&key);
    add_terms(&key, 0, clause);
    row.rule_rank =
        buffer_length(&key) > bare ? 1 + rank_of(importer, buffer_slice(&key), index) : 0;

    SCOPED_BUFFER(host);
    add_host(&host, clause);
    CLEANUP(string_free)
    char *rule = string_format("%zu/%d/%zu", row.profile_rank, clause->verdict, row.rule_rank);
    row.host = import_keep(importer, buffer_slice(&host));
    if (import_claim(importer, rule, row.host))
        BUFFER_PUSH(rows, row);
}

static int compare_rows(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    if (a->profile_rank != b->profile_rank)
        return a->profile_rank < b->profile_rank ? -1 : 1;
    if (a->clause->verdict != b->clause->verdict)
        return a->clause->verdict < b->clause->verdict ? -1 : 1;
    if (a->rule_rank != b->rule_rank)
        return a->rule_rank < b->rule_rank ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

static bool same_section(const struct row *a, const struct row *b)
{
    return a->profile_rank == b->profile_rank && a->clause->verdict == b->clause->verdict;
}

static void add_headings(struct buffer *out, const struct row *previous, const struct row *row)
{
    const char *profile = row->clause->profile;
    if (profile && (!previous || !previous->clause->profile))
        buffer_add_string(out, "\nprofiles:\n");
    if (profile && (!previous || previous->profile_rank != row->profile_rank)) {
        buffer_add_string(out, "  ");
        item_spell_scalar(out, slice_of(profile));
        buffer_add_string(out, ":\n");
    }
    if (!previous || !same_section(previous, row))
        buffer_printf(out, "%s%s:\n", profile ? "    " : "\n", verdict_name(row->clause->verdict));
}

static void add_rule(struct buffer *out, const struct row *row, const char *hosts)
{
    int indent = row->clause->profile ? 6 : 2;
    if (!row->rule_rank) {
        add_items(out, indent, hosts);
        return;
    }
    size_t dash = buffer_length(out) + (size_t)indent;
    add_list(out, indent + 2, "hosts", hosts);
    add_terms(out, indent + 2, row->clause);
    out->data[dash] = '-';
}

/* Returns whether it began "profiles". */
static bool add_rules(struct importer *importer, struct buffer *out)
{
    SCOPED_BUFFER(list);
    for (size_t i = 0; i < CLAUSE_COUNT(&importer->clauses); i++)
        if (!CLAUSES(&importer->clauses)[i].superseded)
            add_row(importer, i, &list);
    struct row *rows = BUFFER_ITEMS(&list, struct row);
    size_t count = BUFFER_COUNT(&list, struct row);
    if (!count)
        return false;

    qsort(rows, count, sizeof *rows, compare_rows);
    for (size_t first = 0, end = 0; first < count; first = end) {
        SCOPED_BUFFER(hosts);
        while (end < count && same_section(&rows[first], &rows[end]) &&
               rows[first].rule_rank == rows[end].rule_rank)
            words_add(&hosts, slice_of(rows[end++].host));
        add_headings(out, first ? &rows[first - 1] : NULL, &rows[first]);
        add_rule(out, &rows[first], buffer_string(&hosts));
    }
    return rows[count - 1].clause->profile != NULL;
}

/* A role that is allowed nothing of its own is a profile all the same. */
static void add_empty_profiles(struct importer *importer, struct buffer *out, bool begun)
{
    BUFFER_FOREACH(const char *, name, &importer->profiles) {
        CLEANUP(string_free) char *key = string_format("rank\n%s\n", *name);
        if (table_find(&importer->claims, slice_of(key)))
            continue;
        buffer_add_string(out, begun ? "  " : "\nprofiles:\n  ");
        item_spell_scalar(out, slice_of(*name));
        buffer_add_string(out, ": {}\n");
        begun = true;
    }
}

static void add_comments(const struct import *result, const char *title, struct buffer *out)
{
    buffer_printf(out,
                  "# Imported from %s.\n"
                  "# A host that speaks no HTTP needs \"tunnel\", and a name with a private "
                  "address needs \"addresses\".\n",
                  title);
    if (result->warning)
        buffer_printf(out, "#\n# Warning: %s.\n", result->warning);
    if (buffer_length(&result->commands))
        buffer_add_string(out, "#\n# Store its secrets, which go only over HTTPS:\n");
    BUFFER_FOREACH(const char *, command, &result->commands)
        buffer_printf(out, "#   %s\n", *command);

    if (buffer_length(&result->omissions))
        buffer_add_string(out, "#\n# Not carried over as it was:\n");
    BUFFER_FOREACH(const struct omission, omission, &result->omissions) {
        buffer_printf(out, "#   line %u, column %u: %s\n", omission->line, omission->column,
                      omission->message);
    }
}

void import_write(struct importer *importer, const char *title)
{
    struct buffer *out = &importer->result->policy;
    add_comments(importer->result, title, out);
    buffer_add_string(out, "version: 1\n");
    add_empty_profiles(importer, out, add_rules(importer, out));
}
