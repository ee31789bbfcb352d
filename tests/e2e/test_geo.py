"""The proxy judges an address by its country and network.

The "public" addresses are on the loopback of a neighbouring namespace, so they are not the proxy's
own, and nothing leaves the test.
"""
import os
import signal

import pytest

from harness import mmdb
from harness.mmdb import geolite_asn, geolite_country, ipinfo
from harness.origin import Handover
from harness.premises import machine_fixture  # noqa: F401
from harness.run import host_fixture, needs  # noqa: F401
from harness.wait import wait_for
from harness.wire import get

pytestmark = pytest.mark.isolated

GERMAN, AMERICAN, UNLISTED, GERMAN_BY_NAT64 = "11.0.0.1", "11.0.1.1", "11.0.2.1", "64:ff9b::b00:1"
WORLD = mmdb.build({"11.0.0.0/24": ipinfo("DE", 64500), "11.0.1.0/24": ipinfo("US", 64501)})
ALL_AMERICAN = mmdb.build({"11.0.0.0/8": ipinfo("US", 64501)})
ONLY_NETWORKS = mmdb.build({"11.0.0.0/8": geolite_asn(64500)})
IN_GERMANY = [{"host": "*.test:*", "country": "DE"}]


@pytest.fixture
def abroad(machine, make_origin):
    """Starts an origin on one of the addresses above."""
    outside = machine.add_bridge().add_guest()
    for address in GERMAN, AMERICAN, UNLISTED, GERMAN_BY_NAT64:
        outside.ip(f"address add {address} dev lo")
        machine.ip(f"route add {address} via {outside.addresses[6 if ':' in address else 4]}")

    def make(address, **options):
        with outside.entered():
            return make_origin(address=address, **options)

    return make


@pytest.fixture
def database(eclusa):
    path = eclusa.folder / "world.mmdb"
    path.write_bytes(WORLD)
    return path


def test_only_an_address_in_an_allowed_country_is_dialled(eclusa, serve, abroad, database):
    near, far, lost = (abroad(GERMAN), abroad(AMERICAN, name="far.test"),
                       abroad(UNLISTED, name="lost.test"))
    server = serve(IN_GERMANY, "--geo-db", database)

    assert [server.get(each.url).status for each in (near, far, lost)] == [200, 403, 403]

    assert not far.connections and not lost.connections
    eclusa.record(host="api.test", decision="allow", address=GERMAN, country="DE", asn=64500)
    eclusa.record(host="far.test", reason="geo_not_allowed", country="US", asn=64501)
    assert not {"country", "asn"} & eclusa.record(host="lost.test", address=UNLISTED).keys()


def test_the_other_answers_of_a_name_are_dropped(serve, abroad, database, dns):
    far = abroad(AMERICAN)
    near = abroad(GERMAN, port=far.port)
    dns.set("api.test", AMERICAN, GERMAN)

    assert serve(IN_GERMANY, "--geo-db", database).get(near.url).status == 200
    assert not far.connections


def test_a_literal_host_and_nat64_are_placed_too(eclusa, serve, abroad, database):
    near, far = abroad(GERMAN, name=GERMAN, tls=False), abroad(AMERICAN, name=AMERICAN, tls=False)
    translated = abroad(GERMAN_BY_NAT64)
    server = serve([{"hosts": ["11.0.0.0/8:*", "api.test:*"], "asn": 64500}], "--geo-db", database)

    assert [server.get(f"{each.url}/").status for each in (near, far, translated)] == [
        200, 403, 200]

    eclusa.record(host=AMERICAN, reason="geo_not_allowed", country="US")
    eclusa.record(address=GERMAN_BY_NAT64, country="DE", asn=64500)


def test_a_refusal_gives_a_command_that_needs_no_database(eclusa, serve, abroad, database):
    reply = serve(IN_GERMANY, "--geo-db", database).get(abroad(AMERICAN).url)
    words = reply.body.decode().split("can run: eclusa ")[1].split('"')[0].split()

    assert b"in US) is refused" in reply.body
    assert eclusa.json(*words, status=1).items() >= {"reason": "geo_not_allowed",
                                                     "country": "US"}.items()


def test_the_log_has_places_without_any_such_rule(eclusa, serve, abroad, database, make_origin):
    public, private = abroad(GERMAN), make_origin(name="near.test")
    database.write_bytes(mmdb.build({"0.0.0.0/1": ipinfo("DE", 64500)}))
    server = serve([public.authority, private.rule()], "--geo-db", database)

    assert server.get(public.url).status == server.get(private.url).status == 200

    eclusa.record(host="api.test", country="DE")
    assert "country" not in eclusa.record(host="near.test")


def test_a_configuration_file_names_databases_relative_to_itself(eclusa, serve, abroad):
    folder = eclusa.folder / "etc"
    folder.mkdir()
    (folder / "a.mmdb").write_bytes(mmdb.build({"11.0.0.0/8": geolite_country("DE")}))
    (folder / "b.mmdb").write_bytes(ONLY_NETWORKS)
    (folder / "serve.yaml").write_text("geo-db: [a.mmdb, b.mmdb]")
    server = serve([{"host": "api.test:*", "country": "DE", "asn": 64500}],
                   "--config", "etc/serve.yaml")

    assert server.get(abroad(GERMAN).url).status == 200


@pytest.mark.parametrize("contents, words", [
    pytest.param(None, 'egress.yaml:2: this rule has "countries", which need a', id="none"),
    pytest.param(ONLY_NETWORKS, '"countries", which are in no --geo-db file', id="wrong kind"),
    pytest.param(WORLD[:100], "not a whole .mmdb", id="cut"),
])
def test_a_rule_that_no_database_can_answer_stops_the_start(eclusa, database, contents, words):
    eclusa.write_policy("profiles:\n  a: {deny: {host: '**', country: US}}")
    database.write_bytes(contents or b"")

    result = eclusa.run("serve", "--listen", "127.0.0.1:0", "--policy", "egress.yaml",
                        *(["--geo-db", database] if contents else []), status=2)

    assert words in result.stderr and "listening" not in result.stderr


def test_such_a_rule_is_refused_at_reload(eclusa, serve, abroad):
    origin = abroad(GERMAN)
    server = serve([origin.authority])

    eclusa.write_policy({"allow": IN_GERMANY})

    assert "--geo-db" in eclusa.run("reload", status=2).stderr
    assert server.get(origin.url).status == 200


@pytest.mark.parametrize("contents", [b"", ALL_AMERICAN, None], ids=["cut", "replaced", "gone"])
def test_changing_the_file_under_a_server_does_no_harm(serve, abroad, database, contents):
    origin = abroad(GERMAN)
    server = serve(IN_GERMANY, "--geo-db", database)
    (worker,) = server.status()["workers"]

    database.unlink() if contents is None else database.write_bytes(contents)
    assert server.get(origin.url).status == 200
    assert server.status()["workers"] == [worker]

    os.kill(worker, signal.SIGKILL)
    wait_for(lambda: server.status()["workers"] not in ([], [worker]), "another worker")
    assert server.get(origin.url).status == 200


def test_a_reload_reads_it_afresh_for_pooled_connections_too(eclusa, serve, abroad, database):
    origin = abroad(GERMAN)
    server = serve(IN_GERMANY, "--geo-db", database)
    with server.inside(origin) as wire:
        assert get(wire, origin.authority).status == get(wire, origin.authority).status == 200
        assert len(origin.connections) == 1

        database.write_bytes(ALL_AMERICAN)
        assert eclusa.run("reload").stdout == "No change in what the policy allows.\n"

        assert b"geo_not_allowed" in get(wire, origin.authority).body
    assert len(origin.requests) == 2


def test_a_tunnel_is_cut_when_its_address_moves(eclusa, serve, abroad, database):
    origin = abroad(GERMAN, tls=False, raw=(handover := Handover()))
    server = serve([{**IN_GERMANY[0], "tunnel": True}], "--geo-db", database)
    with server.connect(origin.authority), handover.take()[0]:
        eclusa.record(kind="open", country="DE")

        database.write_bytes(ALL_AMERICAN)
        eclusa.run("reload")

        eclusa.record(kind="tunnel", reason="geo_not_allowed", country="US")


@pytest.mark.parametrize("contents", [WORLD[:100], ONLY_NETWORKS], ids=["cut", "wrong kind"])
def test_a_bad_database_leaves_the_old_one_and_keeps_no_policy_out(eclusa, serve, abroad, database,
                                                                   contents):
    kept, dropped = abroad(GERMAN), abroad(GERMAN, name="dropped.test")
    server = serve(IN_GERMANY, "--geo-db", database)

    database.write_bytes(contents)
    eclusa.write_policy({"allow": IN_GERMANY, "deny": "dropped.test"})

    assert "the old geo databases stay in force" in eclusa.run("reload").stderr
    assert (server.get(kept.url).status, server.get(dropped.url).status) == (200, 403)
    assert server.status()["problems"]

    database.write_bytes(WORLD)
    eclusa.run("reload")
    assert not server.status()["problems"]


def test_a_rule_and_the_database_for_it_can_arrive_together(serve, abroad, database):
    database.write_bytes(ONLY_NETWORKS)
    server = serve([{"host": "api.test", "asn": 64500}], "--geo-db", database)

    database.write_bytes(mmdb.build({"11.0.0.0/8": geolite_country("DE")}))
    server.reload({"allow": IN_GERMANY})

    assert server.get(abroad(GERMAN).url).status == 200


def test_an_edit_does_not_carry_a_changed_database_into_force(eclusa, serve, abroad, database):
    server = serve(IN_GERMANY, "--geo-db", database)

    database.write_bytes(ALL_AMERICAN)
    eclusa.run("policy", "deny", "--policy", eclusa.policy_file, "other.test")

    assert server.get(abroad(GERMAN).url).status == 200


def test_reloading_leaves_no_old_copy_behind(eclusa, serve, database):
    server = serve(IN_GERMANY, *["--geo-db", database] * 8)
    for contents in WORLD, b"", WORLD:
        database.write_bytes(contents)
        eclusa.run("reload")
    if not os.access(f"/proc/{server.process.pid}/fd", os.R_OK):
        pytest.skip("only root can look into eclusa's processes")

    with open(f"/proc/{server.status()['workers'][0]}/maps") as maps:
        assert maps.read().count("eclusa-geo-db") == 8
    assert sum("eclusa-geo-db" in os.readlink(each)
               for each in os.scandir(f"/proc/{server.process.pid}/fd")
               if os.path.isfile(each)) == 8


def test_a_run_is_judged_by_place(host, abroad):
    near, far = abroad(GERMAN), abroad(AMERICAN, name="far.test")
    host.write_policy(IN_GERMANY)
    host.write("world.mmdb").write_bytes(WORLD)
    curl = [needs("curl"), "-s", near.url, far.url]

    assert "--geo-db" in host.sealed(curl, status=125).stderr
    assert "geo_not_allowed" in host.sealed(curl, "--geo-db", "world.mmdb").stdout
    assert (len(near.requests), len(far.connections)) == (1, 0)
