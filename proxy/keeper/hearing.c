#include "proxy/keeper/hearing.h"

#include "common/wire.h"
#include "proxy/keeper/approvals.h"
#include "proxy/keeper/state.h"
#include "proxy/worker/monitor.h"

void hearing_begin(struct hearing *hearing, uint64_t last_ticket)
{
    hearing->channel.message_max = WORKER_MESSAGE_MAX;
    hearing->synced = last_ticket;
    hearing->unread = 0;
    timer_init(&hearing->next_turn, hearing->channel.owner);
}

void hearing_end(struct hearing *hearing)
{
    timer_stop(&hearing->next_turn);
    channel_close(&hearing->channel);
}

/* Only the next one will do, or a worker could put off its deadline without taking any change. */
static bool take_ticket(struct hearing *hearing, struct slice message, uint64_t last_ticket)
{
    struct cursor body = {message, false};
    uint64_t ticket = cursor_number(&body, 8);
    if (!cursor_finished(&body) || ticket != hearing->synced + 1 || ticket > last_ticket)
        return false;
    hearing->synced = ticket;
    return true;
}

static bool act_on(struct hearing *hearing, const struct message *message, uint64_t last_ticket)
{
    switch ((enum to_keeper)message->type) {
    case ASK_LEAF:
        return signer_issue_leaf(&hearing->channel, message->body);
    case ASK_APPROVAL:
        return approvals_hear_petition(&hearing->channel, message->body);
    case REPORT_SETTLED:
        return approvals_hear_settled(&hearing->channel, message->body);
    case REPORT_RECORDS:
        return auditor_add(message->body);
    case REPORT_REFUSAL:
        return keeper.settings->run && summary_add(message->body);
    case REPORT_INCIDENT:
        return incidents_hear(&hearing->channel, message->body);
    case REPORT_SYNCED:
        return take_ticket(hearing, message->body, last_ticket);
    }
    return false;
}

/* The backlog as a whole is no measure: a new worker's briefing can be of any size. */
static const char *judge(struct hearing *hearing, const struct message *message,
                         uint64_t last_ticket)
{
    size_t backlog = channel_backlog(&hearing->channel);
    if (!act_on(hearing, message, last_ticket))
        return "it sent a malformed message";
    hearing->unread =
        SMALLER(hearing->unread, backlog) + channel_backlog(&hearing->channel) - backlog;
    return hearing->unread > WORKER_UNREAD_MAX ? "it does not read its answers" : NULL;
}

const char *hearing_take(struct hearing *hearing, uint64_t last_ticket)
{
    const char *offence = NULL;
    size_t leaves = 0;
    struct message message;
    while (!offence && leaves < LEAVES_PER_TURN && channel_receive(&hearing->channel, &message)) {
        if (message.type == ASK_LEAF && hearing->channel.broken)
            continue; /* no answer would arrive */
        leaves += message.type == ASK_LEAF;
        offence = judge(hearing, &message, last_ticket);
    }
    channel_hold(&hearing->channel, leaves == LEAVES_PER_TURN);
    if (leaves == LEAVES_PER_TURN)
        timer_set_in(&hearing->next_turn, 0);

    if (!offence && hearing->channel.abused)
        offence = "it sent a descriptor, or too long a message";
    if (offence)
        hearing_end(hearing);
    return offence;
}

bool hearing_take_question(struct channel *monitor, bool *asked)
{
    monitor->message_max = 0;
    for (struct message message; channel_receive(monitor, &message); *asked = true)
        if (message.type != MONITOR_QUESTION || *asked || channel_backlog(monitor))
            channel_close(monitor);
    return !monitor->broken;
}
