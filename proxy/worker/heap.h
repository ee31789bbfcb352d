/*
 * Gives memory back to the system once a crowd of clients has gone. malloc by itself returns only
 * the top of the heap, so one late allocation would keep a worker at its largest size for good.
 */
#pragma once

/* The first comes before the loop is opened, and the second after. */
void heap_tune(void);
void heap_open(void);

/* Call it as each client is freed, while that one is still counted. */
void heap_note_departure(void);

/* Call it as a connection to an origin closes, which may be long after the last client has gone. */
void heap_note_closing(void);
