"""Descriptors, memory and disk run out under load, and come back."""
import contextlib
import os
import resource
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.http2 import ENDED
from harness.namespace import own_address
from harness.origin import Handover
from harness.program import SANITIZER_SIGNS
from harness.wait import PATIENCE, wait_for

STANDARD_DESCRIPTORS = 3


@contextlib.contextmanager
def limited(pid, kind, most):
    """Lowers a running process's soft limit."""
    before = resource.prlimit(pid, kind)
    resource.prlimit(pid, kind, (most, before[1]))
    try:
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            resource.prlimit(pid, kind, before)


def assert_recovered(proxy):
    wait_for(lambda: not proxy.status()["problems"], "the problem to clear")
    wait_for(lambda: not proxy.status()["connections"], "every connection to end")


def test_a_worker_without_descriptors_finishes_its_replies_and_recovers(crowd, serve):
    proxy = serve(crowd.rules)
    worker, = proxy.status()["workers"]

    with crowd.at(proxy):
        with contextlib.ExitStack() as shortage:
            with crowd.in_mid_reply() as begun:
                shortage.enter_context(
                    limited(worker, resource.RLIMIT_NOFILE, STANDARD_DESCRIPTORS))
            wait_for(lambda: begun <= set(crowd.outcomes), "the replies to end")
            wait_for(lambda: "descriptors" in str(proxy.status()["problems"]), "the problem")
        crowd.advance()

    assert {crowd.outcomes[path] for path in begun} == {"whole"}
    assert crowd.failures <= {"overloaded"}
    assert_recovered(proxy)
    assert proxy.status()["worker_restarts"] == 0


def test_a_look_up_without_descriptors_is_refused_and_not_kept(origin, serve):
    proxy = serve([origin.rule()])
    client = proxy.inside(origin)

    with limited(proxy.status()["workers"][0], resource.RLIMIT_NOFILE, STANDARD_DESCRIPTORS):
        client.send_head("GET / HTTP/1.1", {"Host": origin.authority})
        assert client.read_message().refusal == (502, "dns_failed")

    assert proxy.get(origin.url).status == 200


def test_a_keeper_without_descriptors_serves_on_and_answers_commands_once_it_can(
        eclusa, crowd, serve):
    proxy = serve(crowd.rules)

    with crowd.at(proxy):
        with limited(proxy.process.pid, resource.RLIMIT_NOFILE, STANDARD_DESCRIPTORS):
            status = eclusa.start("status", stdout=subprocess.DEVNULL)
            wait_for(lambda: "commands wait" in proxy.log, "the warning")
            crowd.advance()
        assert status.wait(PATIENCE) == 0

    assert not crowd.failures and proxy.log.count("commands wait") == 1
    proxy.stop()
    crowd.assert_recorded()


def test_a_reload_that_runs_out_of_descriptors_at_any_step_leaves_one_policy_or_the_other(
        eclusa, make_origin, serve):
    def reloads():
        return proxy.log.count("reloaded"), proxy.log.count("the old policy stays")

    def status_of(origin):
        """None from a worker that is leaving, since it could not be given the policy."""
        with contextlib.suppress(*ENDED):
            status = proxy.get(origin.url).status
            return None if status == 503 else status

    old, new = make_origin(name="old.test"), make_origin(name="new.test")
    proxy = serve([old.rule()], "--workers", "8")
    eclusa.write_policy({"allow": [new.rule()]})

    for failures, most in enumerate(range(STANDARD_DESCRIPTORS, 100)):
        with limited(proxy.process.pid, resource.RLIMIT_NOFILE, most):
            proxy.process.send_signal(signal.SIGHUP)
            wait_for(lambda: sum(reloads()) > failures, "the reload to end")
        if reloads()[0]:
            break
        assert (proxy.get(old.url).status, proxy.get(new.url).status) == (200, 403)

    assert failures and reloads() == (1, failures)
    with ThreadPoolExecutor(16) as pool:  # at once, to meet many of the workers
        assert set(pool.map(status_of, [old] * 64)) - {None} == {403}
    assert wait_for(lambda: status_of(new), "a worker") == 200


@pytest.mark.isolated
def test_an_address_gained_while_the_keeper_has_no_descriptors_becomes_private(make_origin, serve):
    address = "3000::2"  # of the global kind, but nobody's; it goes on this namespace's loopback
    proxy = serve(["*.test:*"])

    with contextlib.ExitStack() as stack:
        with limited(proxy.process.pid, resource.RLIMIT_NOFILE, STANDARD_DESCRIPTORS):
            stack.enter_context(own_address(address))
            wait_for(lambda: "cannot list" in proxy.log, "the failure")
            origin = make_origin(address=address, tls=False)

        wait_for(lambda: proxy.get(origin.url).status != 200, "the proxy to notice")
        assert proxy.get(origin.url).refusal == (403, "private_address")


def test_a_worker_that_cannot_be_replaced_for_want_of_descriptors_is_replaced_later(origin, serve):
    proxy = serve([origin.rule()])
    worker, = proxy.status()["workers"]

    with limited(proxy.process.pid, resource.RLIMIT_NOFILE, STANDARD_DESCRIPTORS):
        os.kill(worker, signal.SIGKILL)
        wait_for(lambda: "cannot start a process" in proxy.log, "the failure")
        waiting = proxy.open()
        waiting.send_head(f"CONNECT {origin.authority} HTTP/1.1",
                          {"Proxy-Authorization": proxy.credentials})

    assert waiting.read_head().status == 200


def test_a_worker_out_of_memory_cuts_its_replies_and_is_replaced(eclusa, crowd, serve):
    proxy = serve(crowd.rules)
    worker, = proxy.status()["workers"]
    hoard = []

    with crowd.at(proxy):
        with limited(worker, resource.RLIMIT_DATA, 1), contextlib.suppress(ConnectionError):
            while len(hoard) < 500 and "starting another" not in proxy.log:
                hoard.append(proxy.open())
                hoard[-1].send("GET / HTTP/1.1\r\nUnfinished: " + "a" * 60_000)
            wait_for(lambda: "starting another" in proxy.log, "the worker's end")
        wait_for(lambda: proxy.status()["worker_restarts"], "another worker")
        for wire in hoard:
            wire.socket.close()
        crowd.advance()

    assert crowd.failures <= {"cut", "upstream_tls", "upstream_error"}
    assert_recovered(proxy)
    proxy.stop()
    eclusa.servers.remove(proxy)  # whose log has an abort, which no other test's may
    alarms = [line for line in proxy.log.split("\n") if any(map(line.count, SANITIZER_SIGNS))]
    assert all("allocate" in line or "memory" in line or "mmap" in line for line in alarms)
    assert "Segmentation" not in proxy.log


@pytest.mark.isolated
def test_a_home_that_fills_under_load_stops_requests_and_loses_no_record(
        eclusa, crowd, serve, small_disk):
    subprocess.run(["mount", "--options-mode=ignore", "-o", "remount,size=32m", small_disk.folder],
                   check=True)
    eclusa.home = small_disk.folder / "home"
    eclusa.environment["ECLUSA_HOME"] = str(eclusa.home)
    proxy = serve({"allow": crowd.rules, "limits": {"download": "100GB"}}, "--workers", "2")

    with crowd.at(proxy):
        with pytest.raises(OSError, match="No space"):
            small_disk.ballast.write_bytes(bytes(32 << 20))
        wait_for(lambda: "audit_unavailable" in crowd.failures, "a refusal")
        proxy.reload({"allow": crowd.rules, "deny": ["denied.test"]})
        small_disk.make_room()
        crowd.advance()

    assert crowd.failures == {"audit_unavailable"}
    assert proxy.get("https://denied.test/").refusal == (403, "denied_by_rule")
    assert_recovered(proxy)
    proxy.stop()
    crowd.assert_recorded()


def test_a_log_at_the_limit_on_file_size_stops_requests_and_loses_no_record(eclusa, crowd, serve):
    proxy = serve(crowd.rules)

    with crowd.at(proxy):
        size = (eclusa.home / "audit.jsonl").stat().st_size
        with limited(proxy.process.pid, resource.RLIMIT_FSIZE, size + 20_000):
            wait_for(lambda: "audit_unavailable" in crowd.failures, "a refusal")
        crowd.advance()

    assert crowd.failures == {"audit_unavailable"}
    proxy.stop()
    crowd.assert_recorded()


def test_records_that_find_no_room_to_wait_are_counted_and_cost_no_worker(eclusa, make_origin,
                                                                          serve):
    count, path = 750, "\xff" * 16_000  # each byte takes six in a record
    handover = Handover()
    origin = make_origin(handover, tls=False)
    proxy = serve([origin.rule()])
    descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[1]

    with limited(0, resource.RLIMIT_NOFILE, descriptors), contextlib.ExitStack() as sockets:
        clients = [sockets.enter_context(proxy.open()) for _ in range(count)]
        for client in clients:
            client.send_head(f"GET {origin.url}/{path} HTTP/1.1",
                             {"Host": origin.authority, "Proxy-Authorization": proxy.credentials})
        arrivals = [sockets.enter_context(handover.take()[0]) for _ in clients]
        size = (eclusa.home / "audit.jsonl").stat().st_size
        with limited(proxy.process.pid, resource.RLIMIT_FSIZE, size + 20_000):
            for number, arrival in enumerate(arrivals, 1):
                arrival.reply()
                if number % 150 == 0:
                    eclusa.run("reload")  # returns once the worker's records have been heard
            assert {client.read_message().status for client in clients} == {200}

    assert_recovered(proxy)
    status = proxy.status()
    proxy.stop()
    assert status["worker_restarts"] == 0
    records = eclusa.audit()
    lost, = [each["count"] for each in records if each.get("action") == "records_lost"]
    kept = sum(each["kind"] == "http" and "path" in each for each in records)
    assert count - kept <= lost <= 2 * count - kept  # a slow one has an `open` record too
    assert f"{lost} audit records" in str(status["warnings"]) and "being lost" in proxy.log
    eclusa.run("log", "verify")
