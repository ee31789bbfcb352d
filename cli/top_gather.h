/*
 * Keeps the model current: finds the home's instances, and asks each its questions in turn. Nothing
 * here waits, so one that does not answer holds up neither the others nor the keys.
 */
#pragma once

#include "cli/top_model.h"
#include "proxy/keeper/home.h"

/* Does whatever has become possible, or is due. It is to be called a few times in a second. */
void gather(struct model *model, const struct home *home);

/* Appends a `struct pollfd` for each answer that is awaited. */
void gather_add_polls(const struct model *model, struct buffer *polls);

void gather_hurry(struct model *model); /* something has been changed */
void gather_stop(struct model *model);

bool gather_finds_server(const struct home *home);
