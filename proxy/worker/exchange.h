/*
 * An exchange is one request and its reply, or one tunnel, from the head to the audit record.
 * Every request takes the same path, whatever its way in; exchange.c shows it in order.
 */
#pragma once

#include "common/host.h"
#include "proxy/http/stream.h"
#include "proxy/worker/caller.h"

/*
 * Starts on the stream's first part: a head, which it takes over, or the fault that came instead.
 * The exchange has the stream until it ends.
 */
void exchange_start(struct caller *caller, struct stream *stream, struct part first);

/* Cuts the tunnels and streams that are no longer allowed, or whose secret is gone. */
void exchanges_reconsider(void);

/* Cuts those of one sandbox that carry a secret of its own which its next record lacks. */
void exchanges_withdraw_secrets(struct tenant *tenant, const struct secrets *remaining);

/* Cuts all of a sandbox's, since it is paused or gone, and has its connections close. */
void exchanges_dismiss(struct tenant *tenant);

void exchanges_cut_all(void);

/* A shared secret is about to be replaced. Cuts what carries the old one, if the new says to. */
void exchanges_replace_secret(const struct secret *old, const struct secret *fresh);
