/*
 * What the readers of the formats share. A reader turns its file into clauses, each about one host,
 * and the writer gathers those into rules.
 *
 * Whatever is inexact is rounded by the clause's verdict: an allow inwards, an ask or a deny
 * outwards. A file of the wrong shape is not rounded but refused, since a deny might be hiding in
 * it. The first refusal is kept and the reader runs on harmlessly, so it need check nothing.
 */
#pragma once

#include "common/address.h"
#include "common/table.h"
#include "policy/image.h"
#include "policy/import/import.h"
#include "policy/yaml.h"

#define IMPORT_CLAUSES_MAX 200000
#define IMPORT_EFFORT_MAX 50000000 /* comparisons of one pattern with another */

/* A secret to store. Its strings are safe to print. */
struct credential {
    const char *name;
    const char *variable, *service; /* each may be NULL */
    const char *header, *user;      /* its form; with neither, that is not known */
    bool optional;
    bool exclusive; /* a client's own credential is refused */
};

/* Its strings live as long as the import. "Words" are separated by single spaces. */
struct clause {
    enum verdict verdict;
    const char *profile; /* NULL for all */
    const char *host;    /* a canonical pattern, or NULL for `range` */
    struct range range;
    uint16_t first_port, last_port; /* 0 for an allow's usual two */
    const char *methods, *paths;    /* words, or NULL for all */
    bool tunnel;
    const struct credential *secret;
    const char *name, *reason, *owner;
    unsigned line, column; /* of its host in the source */
    bool superseded;       /* it is not written */
};

#define CLAUSES(buffer) BUFFER_ITEMS(buffer, struct clause)
#define CLAUSE_COUNT(buffer) BUFFER_COUNT(buffer, struct clause)

struct importer {
    const struct import_request *request;
    struct import *result;
    struct buffer clauses;
    struct buffer profiles; /* of char *: those that exist even with no clause */
    struct table claims;
    size_t effort;
    bool refused;
    struct error *error;
};

/* What a leading "*." means. */
enum star {
    STAR_ONE_LABEL,
    STAR_SUBDOMAINS,
    STAR_DOMAIN_AND_SUBDOMAINS,
};

/* What other wildcards in a host mean. */
enum glob {
    GLOB_NONE,
    GLOB_WITHIN_LABELS,
    GLOB_ACROSS_LABELS,
};

/* How a source spells hosts, methods and paths. */
struct dialect {
    enum star star;
    enum glob glob;
    bool ports;       /* ":443" */
    bool ranges;      /* "10.0.0.0/8" and ":8000-8100" */
    bool public_only; /* naming a private address does not open it */
    bool typed;       /* a person's list: accents, ".x" for a domain, and only the web's ports */
    const char *any_method;

    /* Respells a path's pattern as ours, or says that it cannot be. NULL if they are alike. */
    bool (*respell_path)(struct slice path, struct buffer *out);
};

/* importer.c */

void *import_allocate(struct importer *importer, size_t size);
const char *import_keep(struct importer *importer, struct slice text); /* NULL if it is empty */
void import_add(struct importer *importer, struct buffer *clauses, struct clause clause);

/* Whether this is the first time that `name` is claimed among those of its `kind`. */
bool import_claim(struct importer *importer, const char *kind, const char *name);

/* Makes a name for a profile or a secret out of any text. */
const char *import_identifier(struct importer *importer, struct slice text);

/* False once the file is refused, as it is for taking too much work. */
bool import_afford(struct importer *importer, size_t effort);

/* Text from the file goes into a message only through `import_quote`, or as a clause's host. */
void import_omit(struct importer *importer, const struct node *at, const char *format, ...)
    PRINTF_LIKE(3, 4);
void import_refuse(struct importer *importer, const struct node *at, const char *format, ...)
    PRINTF_LIKE(3, 4);

struct quotation {
    char text[128];
};

/* Quotes as much of a pattern or a key as cannot be a credential that was pasted after it. */
struct quotation import_quote(struct slice text);

bool words_have(const char *words, struct slice word);
bool words_equal(const char *a, const char *b); /* each may be NULL */
void words_add(struct buffer *words, struct slice word);

/* fields.c: each refuses the file if a node has the wrong shape. */

/* A key that is absent has a null node, which is an empty text, list and mapping at once. */
const struct node *import_field(struct importer *importer, const struct node *mapping,
                                const char *key);
const struct node *import_mapping(struct importer *importer, const struct node *node);
struct slice import_text(struct importer *importer, const struct node *node);
struct slice import_text_of(struct importer *importer, const struct node *mapping, const char *key);
bool import_flag(struct importer *importer, const struct node *mapping, const char *key);

/* Lists as omitted each key that has a value and is not among the words `known`. */
void import_omit_other_keys(struct importer *importer, const struct node *mapping,
                            const char *known);

/* For a rule, whose other keys may be conditions. False if it has to be dropped for that. */
bool import_check_conditions(struct importer *importer, const struct node *rule, const char *known,
                             enum verdict verdict);

/* hosts.c: each appends to `out` copies of `model` with a host and ports. */

void import_host(struct importer *importer, const struct dialect *dialect, const struct node *at,
                 struct slice text, struct clause model, struct buffer *out);
void import_hosts(struct importer *importer, const struct dialect *dialect, const struct node *list,
                  struct clause model, struct buffer *out);

/* requests.c: each sets that part of the clause, and is false if nothing is left of it. */

bool import_methods(struct importer *importer, const struct dialect *dialect,
                    const struct node *list, struct clause *clause);
bool import_paths(struct importer *importer, const struct dialect *dialect, const struct node *list,
                  struct clause *clause);

/* Appends one pattern of ours to `words`, rounded if it is not valid. */
void import_path(struct importer *importer, const struct node *at, struct slice pattern,
                 enum verdict verdict, struct buffer *words);

/* The start of a path that holds no wildcard, and nothing that tools read differently. */
struct slice path_plain_start(struct slice path);

/* overlap.c. The first three are about hosts and ports alone, and err as their names say. */

bool clause_surely_covers(const struct clause *outer, const struct clause *inner);
bool clause_may_overlap(const struct clause *a, const struct clause *b);
bool clauses_may_overlap(struct importer *importer, const struct buffer *clauses,
                         const struct clause *other);
void clause_narrow_ports(struct clause *clause, const struct clause *bound);

/* Narrows `clause` to what `bound` matches as well, or to less. False if that is nothing. */
bool clause_narrow(struct importer *importer, struct clause *clause, const struct clause *bound);

/* The same for each of `clauses`, within any of `bounds`. */
void clauses_narrow(struct importer *importer, struct buffer *clauses, const struct buffer *bounds);

/* credentials.c */

/* Names it after `word`, but unlike any other. */
struct credential *import_credential(struct importer *importer, struct slice word,
                                     struct slice variable);

/* Each gives it a form, and is false if that holds text which could be a secret itself. */
bool credential_set_header(struct importer *importer, struct credential *credential,
                           struct slice name, struct slice before, struct slice after);
bool credential_set_user(struct importer *importer, struct credential *credential,
                         struct slice user);

/*
 * Grants the secret for what both `scope` and an allow so far match, so it allows nothing new.
 * False if they share nothing.
 */
bool import_grant(struct importer *importer, const struct node *at,
                  const struct credential *credential, const struct buffer *scope);

/* For a source that only swaps a placeholder for the value, where a rule of ours adds it. */
void import_omit_placeholder(struct importer *importer, const struct node *at,
                             const struct credential *credential);

/* tunnels.c */

/* Keeps secrets off the ports of tunnels, and lists each tunnel that a restriction closes. */
void import_settle_tunnels(struct importer *importer);

/* lines.c */

struct line {
    struct slice rest; /* of the file */
    struct slice text; /* without its comment, and never empty */
    struct node at;
    bool words_hold_hashes; /* so only a "#" that starts a word starts a comment */
    bool doubted;           /* a comment on it, or just above it, speaks of denying */
};

bool next_line(struct line *line);
struct slice next_word(struct slice *text); /* empty after the last */

/*
 * As Squid does: a backslash at a line's very end joins it to the next that is neither empty nor a
 * comment, less its indent, even in the middle of a word. Each line keeps its number.
 */
struct slice join_continued_lines(struct slice text, struct buffer *out);

/* What follows such text may well be meant as the opposite of an allow. */
bool speaks_of_denying(struct slice text);

/* write.c */

void import_write(struct importer *importer, const char *title);

/* The formats. */

extern const struct dialect sbx_dialect;

bool kit_recognise(const struct node *root);
void kit_read(struct importer *importer, const struct node *root);

bool sbx_recognise(const struct node *root);
void sbx_read(struct importer *importer, const struct node *root);

bool srt_recognise(const struct node *root);
void srt_read(struct importer *importer, const struct node *root);

bool iron_recognise(const struct node *root);
void iron_read(struct importer *importer, const struct node *root);

bool smokescreen_recognise(const struct node *root);
void smokescreen_read(struct importer *importer, const struct node *root);

bool list_recognise(struct slice text);
void list_read(struct importer *importer, struct slice text);

bool squid_recognise(struct slice text);
void squid_read(struct importer *importer, struct slice text);
