/* A list of domains to allow, one to a line, as people keep them and as Squid's dstdomain does. */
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
    return !slice_has(text, '\0') && ((entries && entries >= others) || squid_recognise(text));
}

static void read_entry(struct importer *importer, const struct line *line)
{
    struct slice text = line->text;
    struct clause model = {.verdict = slice_skip(&text, SLICE("!")) ? VERDICT_DENY : VERDICT_ALLOW};
    if (line->doubted && model.verdict == VERDICT_ALLOW)
        import_omit(importer, &line->at,
                    "a comment speaks of denying, but from here on each host is ALLOWED; write a "
                    "deny as !HOST");

    SCOPED_BUFFER(host);
    struct url url;
    model.tunnel = !slice_contains(text, SLICE("://"));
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

void list_read(struct importer *importer, struct slice text)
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
