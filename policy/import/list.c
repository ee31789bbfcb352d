/*
 * A list of domains to allow, one to a line, as people keep them and as Squid's dstdomain reads
 * them. It may also be Squid's own lines: "acl NAME dstdomain ..." and "http_access ...".
 */
#include "policy/import/importer.h"

#include "common/host.h"
#include "common/url.h"

static const struct dialect dialect = {
    .star = STAR_ONE_LABEL,
    .glob = GLOB_WITHIN_LABELS,
    .ports = true,
    .ranges = true,
    .typed = true,
};

struct line {
    struct slice rest; /* of the file */
    struct slice text; /* without its comment, and never empty */
    struct node at;
};

static bool next_line(struct line *line)
{
    while (line->rest.length) {
        size_t end = 0;
        while (end < line->rest.length && line->rest.data[end] != '\n' &&
               line->rest.data[end] != '\r')
            end++;
        struct slice text = slice_first(line->rest, end);
        line->rest = slice_after(line->rest, end);
        if (!slice_skip(&line->rest, SLICE("\r\n")))
            line->rest = slice_after(line->rest, 1);
        line->at = (struct node){.line = line->at.line + 1, .column = 1};
        line->text = slice_trim(slice_first(text, slice_find(text, '#')));
        if (line->text.length)
            return true;
    }
    return false;
}

/* Empty after the last. */
static struct slice next_word(struct slice *text)
{
    size_t end = 0;
    while (end < text->length && text->data[end] != ' ' && text->data[end] != '\t')
        end++;
    struct slice word = slice_first(*text, end);
    *text = slice_trim(slice_after(*text, end));
    return word;
}

/* If it is "acl NAME dstdomain DOMAINS", returns the name and leaves the domains. */
static struct slice read_acl(struct slice *text)
{
    if (!slice_is(next_word(text), "acl"))
        return SLICE("");
    struct slice name = next_word(text);
    return slice_is(next_word(text), "dstdomain") ? name : SLICE("");
}

static bool has_acl(struct slice text)
{
    for (struct line line = {.rest = text}; next_line(&line);)
        if (read_acl(&line.text).length)
            return true;
    return false;
}

static bool is_entry(struct slice text)
{
    struct slice word = next_word(&text);
    return !text.length && !slice_ends_with(word, SLICE(":")) && !slice_has(word, '\0') &&
           !slice_has(slice_first(word, slice_find(word, '/')), '=') && !slice_has(word, '"') &&
           (slice_has(word, '.') || slice_contains(word, SLICE("::")) ||
            slice_is(slice_first(word, slice_find(word, ':')), "localhost"));
}

bool list_recognise(struct slice text)
{
    size_t entries = 0, others = 0;
    for (struct line line = {.rest = text}; next_line(&line);)
        ++*(is_entry(line.text) ? &entries : &others);
    return !slice_has(text, '\0') && ((entries && entries >= others) || has_acl(text));
}

/* What follows such a line may well be meant as the opposite of an allow. */
static bool speaks_of_denying(struct slice text)
{
    static const char *const signs[] = {"deny", "denied", "block", "black", "except", "exclude"};
    for (; text.length; text = slice_after(text, 1))
        for (size_t i = 0; i < COUNT_OF(signs); i++)
            if (slice_is_nocase(slice_first(text, strlen(signs[i])), signs[i]))
                return true;
    return false;
}

static void read_entry(struct importer *importer, const struct line *line)
{
    struct slice text = line->text;
    struct clause model = {.verdict = slice_skip(&text, SLICE("!")) ? VERDICT_DENY : VERDICT_ALLOW};
    SCOPED_BUFFER(host);
    struct url url;
    if (url_split(text, &url) && url.scheme != SCHEME_TCP && url.target.length <= 1) {
        struct slice name, port;
        authority_split(url.authority, &name, &port);
        buffer_add(&host, url.authority);
        if (!port.data && model.verdict == VERDICT_ALLOW)
            buffer_printf(&host, ":%u", scheme_port(url.scheme));
        text = buffer_slice(&host);
    }
    import_host(importer, &dialect, &line->at, text, model, &importer->clauses);
}

static void read_plain(struct importer *importer, struct slice text)
{
    for (struct line line = {.rest = text}; next_line(&line) && !importer->refused;) {
        if (is_entry(line.text))
            read_entry(importer, &line);
        else if (speaks_of_denying(line.text) || line.text.data[0] == '!')
            import_refuse(importer, &line.at, "a list holds what to allow; write a deny as !HOST");
        else
            import_omit(importer, &line.at, "this line is dropped: it is not one host");
    }
}

/* Adds the domains of the acl of this name. False if some of them are not in the file. */
static bool add_acl(struct importer *importer, struct slice file, struct slice name,
                    enum verdict verdict)
{
    /* Squid has no wildcards and no ports. */
    static const struct dialect squid = {.star = STAR_SUBDOMAINS, .typed = true};
    size_t lines = 0;
    bool whole = import_afford(importer, file.length);
    for (struct line line = {.rest = file}; !importer->refused && next_line(&line);) {
        if (!name.length || !slice_equal_nocase(read_acl(&line.text), name))
            continue;
        lines++;
        for (struct slice word; (word = next_word(&line.text)).length;) {
            if (word.data[0] == '"' || word.data[0] == '\\') {
                import_omit(importer, &line.at, "another file or line is not read; list it here");
                whole = false;
            } else if (slice_has(word, '*')) {
                import_omit(importer, &line.at,
                            "a \"*\" matches nothing in Squid, so it is dropped");
            } else if (word.data[0] != '-') {
                import_host(importer, &squid, &line.at, word, (struct clause){.verdict = verdict},
                            &importer->clauses);
            }
        }
    }
    return whole && lines;
}

/* The first line that matches wins, so none can be trusted after a deny that is not understood. */
static bool read_access(struct importer *importer, struct slice file, struct line *line)
{
    bool allows = slice_is(next_word(&line->text), "allow");
    struct slice name = next_word(&line->text);
    if (!allows && slice_is(name, "all") && !line->text.length)
        return false;
    if (allows) {
        if (line->text.length || !add_acl(importer, file, name, VERDICT_ALLOW))
            import_omit(importer, &line->at, "only a lone acl's own domains can be allowed");
        return true;
    }

    size_t earlier = CLAUSE_COUNT(&importer->clauses);
    if (!add_acl(importer, file, name, VERDICT_DENY)) {
        import_omit(importer, &line->at, "this deny is not carried over, so no later allow is");
        return false;
    }
    if (line->text.length || earlier)
        import_omit(importer, &line->at, "this deny holds whatever else matches, before or here");
    return true;
}

static void read_squid(struct importer *importer, struct slice file)
{
    struct slice name = SLICE("");
    bool decided = false, several = false;
    for (struct line line = {.rest = file}; next_line(&line) && !importer->refused;) {
        struct slice text = line.text, acl = read_acl(&text), word = next_word(&line.text);
        several |= name.length && acl.length && !slice_equal(name, acl);
        name = acl.length ? acl : name;
        if (slice_is(word, "include")) {
            import_omit(importer, &line.at, "another file is not read, so no later allow is");
            return;
        }
        decided |= slice_is(word, "http_access");
        if (slice_is(word, "http_access") && !read_access(importer, file, &line))
            return;
    }
    if (!decided && (several || speaks_of_denying(name)))
        import_refuse(importer, NULL, "add the http_access lines that say which acl is allowed");
    else if (!decided)
        add_acl(importer, file, name, VERDICT_ALLOW);
}

void list_read(struct importer *importer, struct slice text)
{
    (has_acl(text) ? read_squid : read_plain)(importer, text);
}
