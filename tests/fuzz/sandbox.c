/* A sandbox: the input as the record inside its sealed file, and as a configuration's list. */
#include "cli/declared.h"
#include "policy/yaml.h"
#include "tests/fuzz/fuzz.h"

static void check_record(struct slice record)
{
    CLEANUP(sandbox_free_at) struct sandbox *sandbox = sandbox_import(record);
    if (!sandbox)
        return;
    SECRET_BUFFER(written);
    SECRET_BUFFER(again);
    sandbox_export(sandbox, &written);
    CLEANUP(sandbox_free_at) struct sandbox *copy = sandbox_import(buffer_slice(&written));
    REQUIRE(copy && sandbox_same_terms(sandbox, copy));
    REQUIRE(copy->paused == sandbox->paused && copy->needs_both == sandbox->needs_both &&
            copy->expires == sandbox->expires && copy->spared_from == sandbox->spared_from);
    sandbox_export(copy, &again);
    REQUIRE(slice_equal(buffer_slice(&written), buffer_slice(&again)));
}

/* A list that is taken once clashes with itself the second time. */
static void check_declarations(struct slice text)
{
    CLEANUP(document_free) struct document document;
    struct error error = {{0}};
    if (document_parse(&document, "/serve.yaml", text, &error) &&
        declared_read(document.root, &error))
        REQUIRE(!node_length(document.root) || !declared_read(document.root, &error));
    else
        REQUIRE(slice_starts_with(slice_of(error.message), SLICE("/serve.yaml")));
    declared_forget();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_record(fuzz_slice(data, size));
    check_declarations(fuzz_slice(data, size));
    return 0;
}
