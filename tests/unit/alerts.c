#include "common/clock.h"
#include "policy/decide.h"
#include "policy/pause.h"
#include "proxy/keeper/outbox.h"
#include "proxy/worker/incident.h"
#include "tests/unit/unit.h"

#define SCOPED_OUTBOX(name) CLEANUP(outbox_free) struct outbox name = {0}
#define SCOPED_JSON(name) CLEANUP(json_decref_at) json_t *name

static void add(struct outbox *outbox, enum alert_kind kind, const char *sandbox, int64_t now)
{
    outbox_add(outbox, (struct alert){kind, sandbox, NULL, SLICE("detail"), 1}, now);
}

static json_t *alert_in(const json_t *message, size_t index)
{
    return json_array_get(json_object_get(message, "alerts"), index);
}

static bool travels(const struct incident *sent, struct incident *arrived)
{
    SCOPED_BUFFER(message);
    incident_export(sent, &message);
    return incident_import(arrived, buffer_slice(&message));
}

TEST(a_metadata_attempt_becomes_an_alert_and_can_pause)
{
    CLEANUP(policy_release_at)
    struct policy *policy =
        policy_load_text("test.yaml", SLICE("pause_on: metadata_attempt"), &(struct error){{0}});
    static const struct machine machine;
    struct question question = {.machine = &machine, .to = {a_host("169.254.169.254"), 80}};
    struct decision decision;
    policy_decide(policy, &question, NULL, &decision);
    assert_true(incident_arises(ALERT_METADATA, decision.reason));
    assert_false(incident_arises(ALERT_METADATA, REASON_PRIVATE_ADDRESS));
    assert_non_null(policy_pauses_on(policy, 0, ALERT_METADATA));
    assert_null(policy_pauses_on(policy, 0, ALERT_ECHO));

    struct incident arrived,
        seen = {ALERT_METADATA, 1, true, decision.reason, "ci", "", question.to};
    SCOPED_BUFFER(detail);
    SCOPED_OUTBOX(outbox);
    assert_true(travels(&seen, &arrived) && arrived.paused);
    incident_describe(&arrived, &detail);
    outbox_add(&outbox,
               (struct alert){arrived.kind, arrived.sandbox, NULL, buffer_slice(&detail), 1}, 0);
    SCOPED_JSON(message) = outbox_take(&outbox, 0, "gate");

    assert_string_equal(json_text(alert_in(message, 0), "kind"), "metadata_attempt");
    assert_string_equal(json_text(message, "text"),
                        "eclusa on `gate`\nAn attempt to reach cloud metadata, sandbox `ci`: "
                        "`169.254.169.254:80 (metadata_address)`");
}

TEST(an_incident_that_no_worker_could_mean_is_refused)
{
    const struct incident good = {
        ALERT_LIMIT, 2, false, REASON_RATE_LIMITED, "ci", "", {a_host("a.test"), 443}};
    struct incident arrived, bad[] = {good, good, good, good, good, good};
    bad[0].kind = ALERT_APPROVAL;
    bad[1].count = 0;
    bad[2].reason = REASON_COUNT;
    bad[3].sandbox[1] = '/';
    bad[4].secret[0] = '<';
    bad[5].to.host.name[0] = 'A';
    assert_true(travels(&good, &arrived));
    for (EACH(row, bad))
        assert_false(travels(row, &arrived));

    SCOPED_BUFFER(message);
    incident_export(&good, &message);
    for (size_t length = 0; length < buffer_length(&message); length++)
        assert_false(incident_import(&arrived, slice_first(buffer_slice(&message), length)));
    buffer_add_char(&message, 0);
    assert_false(incident_import(&arrived, buffer_slice(&message)));
}

TEST(an_alerts_detail_cannot_become_markup_or_a_mention)
{
    SCOPED_OUTBOX(outbox);
    struct slice detail = SLICE("`<!channel> @here <http://a.test|*b*>&amp;\n\033\xff");
    outbox_add(&outbox, (struct alert){ALERT_APPROVAL, NULL, NULL, detail, 1}, 0);
    SCOPED_JSON(message) = outbox_take(&outbox, 0, "");

    assert_string_equal(json_text(message, "text"),
                        "eclusa\nA request waits for approval: `\\x60&lt;!channel&gt; \\x40here "
                        "&lt;http://a.test|*b*&gt;&amp;amp;\\x0a\\x1b\\xff`");
    assert_true(json_is_false(json_object_get(message, "mrkdwn")));
    assert_true(json_is_false(json_object_get(message, "unfurl_links")));
}

TEST(repeats_of_an_alert_wait_and_new_or_urgent_ones_do_not)
{
    SCOPED_OUTBOX(outbox);
    add(&outbox, ALERT_LIMIT, "a", 0);
    add(&outbox, ALERT_APPROVAL, "a", 0);
    json_decref(outbox_take(&outbox, 0, ""));
    outbox_confirm(&outbox, MINUTE);
    assert_true(outbox_next_due(&outbox) == NEVER);

    add(&outbox, ALERT_LIMIT, "a", 1);
    add(&outbox, ALERT_LIMIT, "a", 2);
    add(&outbox, ALERT_APPROVAL, "a", 3);
    add(&outbox, ALERT_LIMIT, "b", 4);
    SCOPED_JSON(soon) = outbox_take(&outbox, 5, "");
    outbox_confirm(&outbox, 2 * MINUTE);
    assert_string_equal(json_text(alert_in(soon, 0), "kind"), "approval_waiting");
    assert_string_equal(json_text(alert_in(soon, 1), "sandbox"), "b");
    assert_null(alert_in(soon, 2));

    assert_int_equal(outbox_next_due(&outbox), MINUTE);
    SCOPED_JSON(later) = outbox_take(&outbox, MINUTE, "");
    assert_int_equal(json_count(alert_in(later, 0), "count"), 2);
}

TEST(alerts_that_were_not_delivered_join_those_that_came_meanwhile)
{
    SCOPED_OUTBOX(outbox);
    add(&outbox, ALERT_ECHO, "a", 0);
    json_decref(outbox_take(&outbox, 0, ""));
    add(&outbox, ALERT_ECHO, "a", 1);
    outbox_put_back(&outbox);

    SCOPED_JSON(message) = outbox_take(&outbox, 2, "");
    assert_int_equal(json_count(alert_in(message, 0), "count"), 2);
    outbox_confirm(&outbox, MINUTE);
    assert_int_equal(outbox_count(&outbox), 0);
}

TEST(a_flood_of_alerts_is_counted_in_bounded_room_and_hides_no_other_kind)
{
    SCOPED_OUTBOX(outbox);
    for (int i = 0; i < 1000; i++) {
        CLEANUP(string_free) char *name = string_format("s%d", i);
        add(&outbox, ALERT_REFUSALS, name, 0);
    }
    add(&outbox, ALERT_ECHO, "last", 0);
    SCOPED_JSON(message) = outbox_take(&outbox, 0, "");

    const json_t *others = alert_in(message, OUTBOX_GROUPS_MAX);
    assert_true(json_is_true(json_object_get(others, "others")));
    assert_int_equal(json_count(others, "count"), 1000 - OUTBOX_GROUPS_MAX);
    assert_string_equal(json_text(alert_in(message, OUTBOX_GROUPS_MAX + 1), "sandbox"), "last");
    assert_null(alert_in(message, OUTBOX_GROUPS_MAX + 2));
    assert_non_null(strstr(json_text(message, "text"), "sandbox `last`"));
}

int run_alerts_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_metadata_attempt_becomes_an_alert_and_can_pause),
        cmocka_unit_test(an_incident_that_no_worker_could_mean_is_refused),
        cmocka_unit_test(an_alerts_detail_cannot_become_markup_or_a_mention),
        cmocka_unit_test(repeats_of_an_alert_wait_and_new_or_urgent_ones_do_not),
        cmocka_unit_test(alerts_that_were_not_delivered_join_those_that_came_meanwhile),
        cmocka_unit_test(a_flood_of_alerts_is_counted_in_bounded_room_and_hides_no_other_kind),
    };
    return cmocka_run_group_tests_name("alerts", tests, NULL, NULL);
}
