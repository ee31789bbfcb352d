#include "cli/secret_request.h"

#include "cli/environment.h"

bool secret_request_read(const struct secret_request *request, struct secret_change *change,
                         struct error *error)
{
    *change = (struct secret_change){
        .name = slice_of(request->name),
        .service = request->service,
        .hosts = request->hosts.items,
        .host_count = request->hosts.count,
        .variables = request->variables.items,
        .variable_count = request->variables.count,
        .common_placeholder = request->common_placeholder,
    };
    if (!!request->header + !!request->basic_user + !!request->query_key > 1)
        return fail(error, "a secret has one form, not both: give --header, --basic or --query");
    if (request->header)
        change->form = (struct form){FORM_HEADER, slice_of(request->header)};
    if (request->basic_user)
        change->form = (struct form){FORM_BASIC, slice_of(request->basic_user)};
    if (request->query_key)
        change->form = (struct form){FORM_QUERY, slice_of(request->query_key)};
    for (size_t i = 0; i < change->variable_count; i++)
        if (environment_reserves(change->variables[i]))
            return fail(error, "a sandbox needs %s for itself; choose another variable",
                        change->variables[i]);
    return true;
}
