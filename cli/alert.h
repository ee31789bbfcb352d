/* The options of `serve` and `run` that concern alerts, and `eclusa alert`. */
#pragma once

#include "cli/command.h"

/* The target of each is a struct alert_settings. */
bool take_alert_webhook(const char *value, void *target, struct error *error);
bool take_alert_webhook_file(const char *value, void *target, struct error *error);
bool take_alert_command(const char *value, void *target, struct error *error);
bool take_alert_burst(const char *value, void *target, struct error *error);

// clang-format off
#define ALERT_OPTIONS(settings) \
    {"alert-webhook-file", "FILE", "post alerts, as JSON for Slack, to the URL in this file", \
     take_alert_webhook_file, settings, .find_path = path_is_whole}, \
    {"alert-webhook", "URL", "the same, with the URL where `ps` can show it", \
     take_alert_webhook, settings}, \
    {"alert-command", "CMD", "give alerts to this, as JSON on stdin; no shell runs it", \
     take_alert_command, settings}, \
    {"alert-burst", "N/PERIOD", "how many of a sandbox's refusals are a burst", \
     take_alert_burst, settings, "20/min"}, \
    {"alert-interval", "TIME", "between alerts of one kind for one sandbox", \
     take_duration, &(settings)->interval, "1m"}
// clang-format on

extern const struct command alert_command;
