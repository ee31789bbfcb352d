/* Translates a source's methods and paths into ours. */
#include "policy/import/importer.h"

#include "common/pattern.h"
#include "policy/decide.h"
#include "policy/method.h"

#define METHOD_LENGTH_MAX 20

/* What a path may hold and still mean the same to every tool, and in both of our readings. */
#define PLAIN_IN_PATHS "-._~/@:+,=$&'()!"

/* WEBSOCKET has a meaning of our own. */
static bool is_method(struct slice text)
{
    return method_can_be_named(text) && text.length <= METHOD_LENGTH_MAX &&
           ascii_is_alnum(text.data[0]) && !slice_is_nocase(text, "WEBSOCKET");
}

bool import_methods(struct importer *importer, const struct dialect *dialect,
                    const struct node *list, struct clause *clause)
{
    bool allows = clause->verdict == VERDICT_ALLOW;
    SCOPED_BUFFER(words);
    clause->methods = NULL;
    for (size_t i = 0; i < node_length(list); i++) {
        const struct node *item = node_item(list, i);
        struct slice text = import_text(importer, item);
        if (slice_is_nocase(text, dialect->any_method) && (node_length(list) == 1 || !allows))
            return true;
        if (is_method(text) && !(allows && method_is_never_forwarded(text))) {
            words_add(&words, text);
        } else if (allows) {
            import_omit(importer, item, "this method is dropped: it cannot be allowed");
        } else {
            import_omit(importer, item, "this is no method, so its rule holds for every method");
            return true;
        }
    }
    SCOPED_BUFFER(upper);
    method_add_upper(&upper, buffer_slice(&words));
    clause->methods = import_keep(importer, buffer_slice(&upper));
    return clause->methods || !node_length(list);
}

struct slice path_plain_start(struct slice path)
{
    size_t length = 0;
    while (length < path.length &&
           slice_is_made_of((struct slice){path.data + length, 1}, PLAIN_IN_PATHS))
        length++;
    return slice_first(path, length);
}

static bool is_path(struct slice pattern)
{
    CLEANUP(path_free) struct path path;
    struct error flaw;
    path_read(&path, pattern);
    return slice_starts_with(pattern, SLICE("/")) &&
           slice_is_made_of(pattern, PLAIN_IN_PATHS "*") && !path.climbs &&
           pattern_check(pattern, '/', &flaw);
}

void import_path(struct importer *importer, const struct node *at, struct slice pattern,
                 enum verdict verdict, struct buffer *words)
{
    if (is_path(pattern)) {
        words_add(words, pattern);
        return;
    }
    if (verdict == VERDICT_ALLOW) {
        import_omit(importer, at, "this path is dropped: it cannot be allowed exactly");
        return;
    }
    struct slice start = path_plain_start(pattern);
    CLEANUP(string_free)
    char *wider = string_format("%.*s%s", SLICE_ARGS(start),
                                slice_ends_with(start, SLICE("/")) ? "**" : "*/**");
    words_add(words, is_path(slice_of(wider)) ? slice_of(wider) : SLICE("/**"));
    import_omit(importer, at, "this path is widened to all that start as it does");
}

bool import_paths(struct importer *importer, const struct dialect *dialect, const struct node *list,
                  struct clause *clause)
{
    SCOPED_BUFFER(words);
    for (size_t i = 0; i < node_length(list); i++) {
        const struct node *item = node_item(list, i);
        struct slice pattern = import_text(importer, item);
        SCOPED_BUFFER(respelt);
        if (dialect->respell_path)
            pattern = dialect->respell_path(pattern, &respelt) ? buffer_slice(&respelt) : SLICE("");
        import_path(importer, item, pattern, clause->verdict, &words);
    }
    bool all = !node_length(list) || words_have(buffer_string(&words), SLICE("/**"));
    clause->paths = all ? NULL : import_keep(importer, buffer_slice(&words));
    return all || clause->paths;
}
