#include "cli/survey.h"

json_t *survey_instances(const struct home *home, struct error *error)
{
    return instances_ask(home, "GET", ROUTE_STATUS, NULL, error);
}

void survey_print_json(const struct home *home, json_t *replies)
{
    CLEANUP(json_decref_at)
    json_t *all =
        json_pack("{so sO}", "home", json_printable(home->directory), "instances", replies);
    print_json(all);
}
