#include "cli/sarif.h"

#include "policy/preset.h"
#include "policy/review/lint.h"

#include <unistd.h>

/* From the working directory if it lies there, since a code host knows only such paths. */
static json_t *uri_of(const char *path)
{
    CLEANUP(string_free) char *here = getcwd(NULL, 0);
    struct slice rest = slice_of(path), below = rest;
    if (here && slice_skip(&below, slice_of(here)) && slice_skip(&below, SLICE("/")))
        rest = below;
    while (slice_skip(&rest, SLICE("./")))
        continue;

    SCOPED_BUFFER(uri);
    buffer_add_string(&uri, slice_starts_with(rest, SLICE("/")) ? "file://" : "");
    for (size_t i = 0; i < rest.length; i++) {
        bool plain = slice_is_made_of((struct slice){rest.data + i, 1}, "/-._~");
        buffer_printf(&uri, plain ? "%c" : "%%%02X", (uint8_t)rest.data[i]);
    }
    return json_string(buffer_string(&uri));
}

/* In a message, brackets make a link and braces a placeholder (sections 3.11.5 and 3.11.6). */
static json_t *message_of(const json_t *finding)
{
    const char *rule = json_text(finding, "rule");
    CLEANUP(string_free)
    char *text = string_format("%s%s%s", rule, *rule ? ": " : "", json_text(finding, "message"));
    SCOPED_BUFFER(escaped);
    for (const char *c = text; *c; c++) {
        if (strchr("[]\\{}", *c))
            buffer_add_char(&escaped, (char)(strchr("{}", *c) ? *c : '\\'));
        buffer_add_char(&escaped, *c);
    }
    return json_pack("{ss}", "text", buffer_string(&escaped));
}

static json_t *result_of(const json_t *finding, const char *source)
{
    bool in_preset = preset_find(slice_of(json_text(finding, "file")));
    // clang-format off
    return allocated(json_pack("{ss ss so s[{s{s{so} s{sI sI}}}]}",
        "ruleId", json_text(finding, "code"),
        "level", json_text(finding, "level"),
        "message", message_of(finding),
        "locations", "physicalLocation",
            "artifactLocation", "uri", uri_of(in_preset ? source : json_text(finding, "file")),
            "region", "startLine", in_preset ? 1 : json_count(finding, "line"),
                      "startColumn", in_preset ? 1 : json_count(finding, "column")));
    // clang-format on
}

json_t *sarif_of(const json_t *lint, const char *source)
{
    CLEANUP(json_decref_at) json_t *seen = allocated(json_object());
    json_t *rules = allocated(json_array()), *results = allocated(json_array()), *finding;
    size_t i;
    json_array_foreach(json_object_get(lint, "findings"), i, finding) {
        const char *code = json_text(finding, "code");
        json_array_append_new(results, result_of(finding, source));
        if (!json_object_get(seen, code))
            json_array_append_new(rules, json_pack("{ss s{ss}}", "id", code, "shortDescription",
                                                   "text", lint_meaning(code)));
        json_object_set_new(seen, code, json_true());
    }
    // clang-format off
    return allocated(json_pack("{ss ss s[{s{s{ss ss so}} s[{sO}] ss so}]}",
        "$schema", "https://json.schemastore.org/sarif-2.1.0.json",
        "version", "2.1.0",
        "runs", "tool", "driver", "name", "eclusa", "version", PACKAGE_VERSION, "rules", rules,
                "invocations", "executionSuccessful", json_object_get(lint, "complete"),
                "columnKind", "unicodeCodePoints",
                "results", results));
    // clang-format on
}
