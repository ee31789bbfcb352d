/*
 * Squid's "acl" and "http_access" lines. The first access line whose terms all hold decides, so
 * each deny takes something away from every allow after it.
 *
 * Only two kinds of request are imported: plain HTTP to port 80, and CONNECT to port 443.
 */
#include "policy/import/importer.h"

#include "policy/policy.h"

enum {
    PLAIN_80 = 1,
    CONNECT_443 = 2,
    BOTH_KINDS = PLAIN_80 | CONNECT_443,
};

typedef unsigned kind_set;

static const char built_in_acls[] = "acl CONNECT method CONNECT\n"
                                    "acl manager proto cache_object\n"
                                    "acl localhost src 127.0.0.1 ::1\n"
                                    "acl to_localhost dst 127.0.0.0/8 0.0.0.0 ::1 ::\n"
                                    "acl to_linklocal dst 169.254.0.0/16 fe80::/10\n";

/* Besides "ssl_bump terminate", what can refuse a request that http_access has allowed. */
static const char other_checks[] = "adapted_http_access http_access2 miss_access http_reply_access "
                                   "adaptation_access url_rewrite_program redirect_program";

/* One line of an acl. Those of one name add up. */
struct acl {
    struct slice name, type, values;
    struct node at;
};

struct squid {
    struct importer *importer;
    struct buffer acls;
    bool has_allowed;

    /* What the denies so far have left. */
    kind_set open;
    const char *clients; /* NULL for all */
    bool bounded;
    struct buffer bounds; /* of struct clause */
};

/* What the terms of one access line come to. */
struct terms {
    kind_set may, sure; /* the kinds for which the rest may hold, and surely does */
    size_t count;
    const struct acl *to, *not_to, *from, *not_from;
};

static void squid_free(struct squid *squid)
{
    buffer_free(&squid->acls);
    buffer_free(&squid->bounds);
}

static bool read_acl(const struct line *line, struct acl *acl)
{
    *acl = (struct acl){.values = line->text, .at = line->at};
    if (!slice_is(next_word(&acl->values), "acl"))
        return false;
    acl->name = next_word(&acl->values);
    acl->type = next_word(&acl->values);
    return true;
}

static struct line lines_of(struct slice text)
{
    return (struct line){.rest = text, .words_hold_hashes = true};
}

bool squid_recognise(struct slice text)
{
    SCOPED_BUFFER(joined);
    struct acl acl;
    for (struct line line = lines_of(join_continued_lines(text, &joined)); next_line(&line);)
        if (read_acl(&line, &acl) && slice_is(acl.type, "dstdomain"))
            return true;
    return false;
}

static void gather_acls(struct squid *squid, struct slice text)
{
    struct acl acl;
    for (struct line line = lines_of(text); next_line(&line) && import_afford(squid->importer, 50);)
        if (read_acl(&line, &acl))
            BUFFER_PUSH(&squid->acls, acl);
}

/* The first line of that name, or the next one `after` another. */
static const struct acl *find_acl(struct squid *squid, struct slice name, const struct acl *after)
{
    const struct acl *acls = BUFFER_ITEMS(&squid->acls, struct acl);
    const struct acl *end = acls + BUFFER_COUNT(&squid->acls, struct acl);
    for (const struct acl *acl = after ? after + 1 : acls; acl < end; acl++) {
        bool found = slice_equal_nocase(acl->name, name);
        if (!import_afford(squid->importer, found ? 1 + acl->values.length : 1))
            break;
        if (found)
            return acl;
    }
    return NULL;
}

/* Appends the acl's domains or ranges. False if some of them cannot be read. */
static bool read_hosts(struct squid *squid, const struct acl *acl, enum verdict verdict,
                       struct buffer *out)
{
    /* Squid has no wildcards and no ports. */
    static const struct dialect dialect = {.star = STAR_SUBDOMAINS, .typed = true};
    struct importer *importer = squid->importer;
    struct range range;
    struct error flaw;
    bool whole = true;
    for (; acl; acl = find_acl(squid, acl->name, acl)) {
        for (struct slice rest = acl->values, word; (word = next_word(&rest)).length;) {
            struct clause model = {.verdict = verdict, .first_port = 1, .last_port = UINT16_MAX};
            if (word.data[0] == '-')
                continue;
            if (word.data[0] == '"' || slice_ends_with(word, SLICE("\\"))) {
                import_omit(importer, &acl->at, "another file or line is not read; list it here");
                whole = false;
            } else if (slice_has(word, '*')) {
                import_omit(importer, &acl->at,
                            "a \"*\" matches nothing in Squid, so it is dropped");
            } else if (slice_is(acl->type, "dstdomain")) {
                import_host(importer, &dialect, &acl->at, word, model, out);
            } else if (verdict == VERDICT_DENY && range_parse(word, &range, &flaw)) {
                model.range = range;
                import_add(importer, out, model);
            } else {
                whole = false;
            }
        }
    }
    return whole;
}

/* Adds the kinds of request that one value of an acl matches. False if that is not known. */
static bool read_kinds(struct slice type, struct slice value, kind_set *kinds)
{
    struct slice first, last;
    uint64_t low, high;
    if (slice_is(type, "method") && slice_is(value, "CONNECT")) {
        *kinds |= CONNECT_443;
        return true;
    }
    if (!slice_is(type, "port"))
        return slice_is(type, "proto") && slice_is(value, "cache_object");
    if (!slice_cut(value, '-', &first, &last))
        last = first;
    if (!slice_to_number(first, UINT16_MAX, &low) || !slice_to_number(last, UINT16_MAX, &high))
        return false;
    *kinds |=
        (low <= 80 && high >= 80 ? PLAIN_80 : 0) | (low <= 443 && high >= 443 ? CONNECT_443 : 0);
    return true;
}

/* Whether the acl names clients, by a name that a profile can have. */
static bool is_audience(struct squid *squid, const struct acl *acl)
{
    return words_have("src proxy_auth", acl->type) && !slice_is(acl->name, DEFAULT_PROFILE_NAME) &&
           slice_is(acl->name, import_identifier(squid->importer, acl->name));
}

static void read_term(struct squid *squid, struct slice name, struct terms *terms)
{
    bool negated = slice_skip(&name, SLICE("!")), all = slice_is(name, "all");
    const struct acl *acl = all ? NULL : find_acl(squid, name, NULL), **slot = NULL;
    terms->count++;
    if (acl && words_have(negated ? "dstdomain" : "dstdomain dst", acl->type))
        slot = negated ? &terms->not_to : &terms->to;
    else if (acl && is_audience(squid, acl))
        slot = negated ? &terms->not_from : &terms->from;
    if (slot && !*slot) {
        *slot = acl;
        return;
    }

    kind_set sure = all ? BOTH_KINDS : 0;
    bool known = all || acl;
    for (; acl; acl = find_acl(squid, name, acl))
        for (struct slice rest = acl->values, value; (value = next_word(&rest)).length;)
            known &= read_kinds(acl->type, value, &sure);
    kind_set may = known ? sure : BOTH_KINDS;
    terms->may &= negated ? ~sure : may;
    terms->sure &= negated ? ~may : sure;
}

/* The hosts of this acl, or of any if it is NULL, that no deny so far has left out. */
static void read_within_bounds(struct squid *squid, const struct acl *acl, struct buffer *out)
{
    read_hosts(squid, acl, VERDICT_ALLOW, out);
    if (!acl)
        buffer_add(out, buffer_slice(&squid->bounds));
    else if (squid->bounded)
        clauses_narrow(squid->importer, out, &squid->bounds);
}

static void read_allow(struct squid *squid, const struct node *at, const struct terms *terms)
{
    struct importer *importer = squid->importer;
    const char *clients = terms->from ? import_keep(importer, terms->from->name) : squid->clients;
    kind_set kinds = terms->sure & squid->open;
    if (!(terms->may & squid->open))
        return;

    SCOPED_BUFFER(hosts);
    if (kinds && terms->count && !terms->not_to && !terms->not_from &&
        (!squid->clients || words_equal(clients, squid->clients)))
        read_within_bounds(squid, terms->to, &hosts);
    if (!CLAUSE_COUNT(&hosts))
        import_omit(
            importer, at,
            "this allow is dropped: only listed domains can be allowed, by port and client");
    else if (kinds != (terms->may & squid->open))
        import_omit(importer, at, "this allow is kept only for the port where it surely holds");

    BUFFER_FOREACH(struct clause, host, &hosts) {
        host->profile = clients;
        host->first_port = host->last_port = kinds == BOTH_KINDS ? 0 : kinds == PLAIN_80 ? 80 : 443;
        import_add(importer, &importer->clauses, *host);
        squid->has_allowed = true;
    }
}

/* A deny is widened to one of its terms, if it has one that can be said. */
static void read_deny(struct squid *squid, const struct node *at, const struct terms *terms)
{
    struct importer *importer = squid->importer;
    bool exact = terms->count == 1;
    if (!(terms->may & squid->open))
        return;

    if (terms->to && read_hosts(squid, terms->to, VERDICT_DENY, &importer->clauses)) {
        exact &= !squid->has_allowed;
    } else if (terms->not_to) {
        struct buffer bounds = {0};
        read_within_bounds(squid, terms->not_to, &bounds);
        buffer_free(&squid->bounds);
        squid->bounds = bounds;
        squid->bounded = true;
    } else if (terms->not_from && !squid->clients) {
        squid->clients = import_keep(importer, terms->not_from->name);
    } else {
        squid->open &= ~terms->may;
        if (terms->sure != terms->may || terms->to || terms->from || terms->not_from)
            import_omit(importer, at, "this deny is not carried over, so no later allow is%s",
                        squid->open ? " on its port" : "");
        return;
    }
    if (!exact)
        import_omit(importer, at, "this deny holds whatever else matches, before or here");
}

static void read_access(struct squid *squid, struct line *line)
{
    bool allows = slice_is(next_word(&line->text), "allow");
    struct terms terms = {BOTH_KINDS, BOTH_KINDS};
    for (struct slice name; (name = next_word(&line->text)).length;)
        read_term(squid, name, &terms);
    (allows ? read_allow : read_deny)(squid, &line->at, &terms);
}

/* Each acl of clients is a profile, unless all that is allowed is for the same one. */
static void settle_clients(struct squid *squid)
{
    struct importer *importer = squid->importer;
    const struct clause *first = NULL;
    bool lone = true;
    BUFFER_FOREACH(const struct clause, clause, &importer->clauses) {
        if (clause->verdict != VERDICT_ALLOW)
            continue;
        first = first ? first : clause;
        lone &= words_equal(clause->profile, first->profile);
    }
    BUFFER_FOREACH(struct clause, clause, &importer->clauses) {
        const char *name = clause->profile;
        clause->profile = lone ? NULL : name;
        if (!name || !import_claim(importer, "clients", name))
            continue;
        const struct acl *acl = find_acl(squid, slice_of(name), NULL);
        if (acl)
            import_omit(importer, &acl->at, "what only the clients in %s could reach is allowed %s",
                        name, lone ? "to every sandbox" : "in the profile of that name");
    }
}

/* A fragment does not say what its list is for. */
static void read_fragment(struct squid *squid)
{
    const struct acl *list = NULL;
    bool several = false;
    BUFFER_FOREACH(const struct acl, acl, &squid->acls) {
        if (!slice_is(acl->type, "dstdomain"))
            continue;
        list = list ? list : acl;
        several |= !slice_equal(acl->name, list->name);
    }
    if (!list || several || speaks_of_denying(list->name)) {
        import_refuse(squid->importer, NULL,
                      "add the http_access lines that say which acl is allowed");
        return;
    }
    import_omit(squid->importer, &list->at,
                "with no http_access line, the acl %s is TAKEN AS ALLOWED",
                import_quote(list->name).text);
    read_hosts(squid, list, VERDICT_ALLOW, &squid->importer->clauses);
}

static void omit_other_checks(struct importer *importer, struct slice text)
{
    for (struct line line = lines_of(text); next_line(&line);) {
        struct slice directive = next_word(&line.text);
        if (!words_have(other_checks, directive) &&
            !(slice_is(directive, "ssl_bump") && slice_is(next_word(&line.text), "terminate")))
            continue;
        struct quotation quoted = import_quote(directive);
        if (import_claim(importer, "check", quoted.text))
            import_omit(importer, &line.at,
                        "%s is not carried over, so what it alone refuses is ALLOWED", quoted.text);
    }
}

void squid_read(struct importer *importer, struct slice text)
{
    SCOPED_BUFFER(joined);
    text = join_continued_lines(text, &joined);
    CLEANUP(squid_free) struct squid squid = {importer, .open = BOTH_KINDS};
    gather_acls(&squid, text);
    size_t own = BUFFER_COUNT(&squid.acls, struct acl);
    gather_acls(&squid, slice_of(built_in_acls));
    for (size_t i = own; i < BUFFER_COUNT(&squid.acls, struct acl); i++)
        BUFFER_ITEMS(&squid.acls, struct acl)[i].at.line = 1;

    bool decided = false;
    for (struct line line = lines_of(text); squid.open && !importer->refused && next_line(&line);) {
        struct slice word = next_word(&line.text);
        if (words_have("include if", word)) {
            import_omit(importer, &line.at, "this is not followed, so no later allow is read");
            squid.open = 0;
        } else if (slice_is(word, "http_access")) {
            read_access(&squid, &line);
            decided = true;
        }
    }
    if (!decided && squid.open)
        read_fragment(&squid);
    settle_clients(&squid);
    omit_other_checks(importer, text);
}
