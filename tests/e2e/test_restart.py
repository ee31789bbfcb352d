"""Under a service manager: readiness, its sockets, and restarts that refuse nobody."""
import os
import signal
import socket
import ssl
import subprocess

import pytest

from harness.dns import Answer, query
from harness.http2 import speak
from harness.manager import Manager, Traffic
from harness.program import Server, assert_no_sanitizer_report
from harness.sandbox import Guest, assert_closed
from harness.wait import PATIENCE, wait_for


class Service:
    start_tls = Server.start_tls

    def __init__(self, eclusa, *usual):
        self.eclusa, self.usual, self.manager, self.process = eclusa, usual, Manager(), None
        self.log_file = eclusa.folder / "service.log"
        self.trust = ssl.create_default_context(cadata=eclusa.run("ca", "cert").stdout)

    def try_start(self, *arguments):
        with open(self.log_file, "a") as log:
            self.process = self.manager.start(self.eclusa, *self.usual, *arguments, stderr=log)
        return self.process.poll() is None

    def start(self, *arguments):
        assert self.try_start(*arguments), self.log_file.read_text()
        self.status, = self.eclusa.json("status")["instances"]
        self.listeners = self.status["listeners"]

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0


@pytest.fixture
def service(eclusa, origin, dns, authority):
    eclusa.write_policy({"allow": [origin.rule()]})
    service = Service(eclusa, "--policy", eclusa.policy_file, "--workers", 2,
                      "--resolver", dns.endpoint, "--upstream-ca", authority.path)
    yield service
    service.process.terminate()
    service.process.wait(PATIENCE)
    service.manager.close()
    assert_no_sanitizer_report(service.log_file.read_text())


def endpoint(label):
    host, port = label.rsplit(":", 1)
    return host, int(port)


def ask_dns(label):
    client = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    client.settimeout(PATIENCE)
    client.connect(endpoint(label))
    client.send(query("api.test", id=7))
    return client


def assert_answered(client):
    with client:
        answer = Answer(client.recv(512))
    assert answer.id == 7 and answer.address


def test_the_manager_hears_of_readiness_each_reload_and_the_stop(eclusa, service):
    service.start("--listen", "127.0.0.1:0")

    eclusa.run("reload")
    eclusa.write_policy("alow: []")
    service.process.send_signal(signal.SIGHUP)
    wait_for(lambda: len(service.manager.hear()) == 5, "the second reload")
    service.stop()

    assert service.manager.hear() == ["READY", *["RELOADING", "READY"] * 2, "STOPPING"]


def test_a_start_that_fails_is_not_ready(eclusa, service):
    eclusa.write_policy("alow: []")

    assert not service.try_start("--listen", "127.0.0.1:0")
    assert service.manager.hear() == []


def test_the_managers_sockets_are_the_proxys_unless_an_option_names_them(eclusa, service, origin):
    path = eclusa.folder / "s"
    proxies = [service.manager.listen(), service.manager.listen(address=str(path))]
    transparent, names = service.manager.listen(), service.manager.listen()
    service.manager.listen(socket.SOCK_DGRAM, endpoint(names))

    service.start("--transparent", transparent, "--dns", names, "--anonymous")

    assert service.listeners == proxies and service.status["transparent"] == [transparent]
    assert [Guest(service, listener=each).get(origin).status for each in proxies] == [200, 200]
    assert_answered(ask_dns(names))
    service.stop()
    assert path.is_socket()


def test_a_socket_that_nothing_can_use_stops_the_start(service):
    service.manager.listen()
    stray = service.manager.listen(socket.SOCK_DGRAM)

    assert not service.try_start()
    assert f"nothing uses the service manager's socket on {stray}" in service.log_file.read_text()


def test_a_descriptor_that_does_not_listen_stops_the_start(service):
    service.manager.sockets.append(("eclusa.socket", socket.socket().detach()))

    assert not service.try_start()
    assert "Accept=no" in service.log_file.read_text()


def test_sockets_meant_for_another_process_are_left_alone(eclusa, origin, serve):
    proxy = serve([origin.rule()], env={**eclusa.environment, "LISTEN_PID": "1", "LISTEN_FDS": "3"})

    assert proxy.get(origin.url).status == 200


def test_restarts_under_continuous_connections_refuse_and_cut_none(eclusa, service, origin):
    service.manager.listen()
    options = ["--listen", f"unix:{eclusa.folder}/s"]
    service.start(*options)
    shared = Guest.of(service, "default")
    guests = [*(shared.but(listener=each) for each in service.listeners),
              Guest.create(service, "own", "--listen", "127.0.0.1:0").but(password=None)]

    with Traffic(guests, origin) as traffic:
        for _ in range(5):
            traffic.await_more()
            service.stop()
            service.start(*options)
        traffic.await_more()

    assert traffic.failures == []
    assert len(origin.requests) == sum(traffic.served)
    assert len(service.manager.sockets) == 3


def test_captured_clients_and_queries_wait_even_through_a_crash(service):
    options = ["--listen", "127.0.0.1:0", "--transparent", "127.0.0.1:0", "--dns", "127.0.0.1:0",
               "--anonymous"]
    service.start(*options)
    before = service.status
    for pid in [service.process.pid, *before["workers"]]:
        subprocess.run(["kill", "-KILL", str(pid)], capture_output=True)
    service.process.wait(PATIENCE)

    query = ask_dns(before["dns"][0])
    with Guest(service, listener=before["transparent"][0]).open() as captured:
        captured.send_head("GET / HTTP/1.1", {"Host": "other.test"})
        service.start(*options)

        assert captured.read_message().status == 403
    assert_answered(query)


@pytest.mark.parametrize("protocol", ["http/1.1", "h2"])
def test_a_client_accepted_just_before_the_drain_gets_its_first_request(
        service, origin, protocol):
    service.start("--listen", "127.0.0.1:0")
    guest = Guest.of(service, "default")
    used = guest.begin(origin)
    assert used.read_message().status == 200
    fresh, _ = guest.try_connect(origin.authority)

    service.process.terminate()
    assert_closed(used)

    with fresh:
        if protocol == "h2":
            assert speak(service, fresh, origin).get().status == 200
        else:
            service.start_tls(fresh, origin.name)
            fresh.send_head("GET / HTTP/1.1", {"Host": origin.authority})
            assert fresh.read_message().status == 200


def test_a_scrape_waits_through_a_restart(service):
    options = ["--listen", "127.0.0.1:0", "--metrics", "127.0.0.1:0"]
    service.start(*options)
    label = service.log_file.read_text().split(" (metrics)")[0].split()[-1]
    service.stop()

    with Guest(service, listener=label).open() as scrape:
        scrape.send_head("GET /metrics HTTP/1.1", {"Host": label})
        service.start(*options)

        assert scrape.read_message().status == 200


def test_a_silent_client_does_not_hold_up_the_drain(eclusa, service):
    service.start("--listen", "127.0.0.1:0", "--drain-timeout", "1h", "--head-timeout", "1h")
    silent = Guest(service).open()
    wait_for(lambda: eclusa.json("status")["instances"][0]["connections"], "the accept")

    service.stop()

    assert_closed(silent)


def test_a_listener_that_is_no_longer_wanted_is_not_kept(eclusa, service):
    service.manager.listen()
    service.start("--transparent", "127.0.0.1:0")
    labels = [service.status["transparent"][0],
              Guest.create(service, "own", "--listen", "127.0.0.1:0").listener]

    eclusa.run("sandbox", "rm", "own")
    service.stop()
    service.start()

    assert [name for name, _ in service.manager.sockets] == ["eclusa.socket"]
    for label in labels:
        with pytest.raises(ConnectionRefusedError):
            Guest(service, listener=label).open()


@pytest.mark.parametrize("kind", ["tcp", "unix"])
def test_a_waiting_client_is_never_served_as_the_next_owner_of_its_listener(
        eclusa, service, origin, kind):
    service.manager.listen()
    service.start()
    address = "127.0.0.1:0" if kind == "tcp" else f"unix:{eclusa.folder}/s"
    old = Guest.create(service, "own", "--listen", address).but(password=None)
    service.stop()
    waiting = old.open()
    waiting.send_head(f"CONNECT {origin.authority} HTTP/1.1")

    eclusa.run("sandbox", "rm", "own")
    eclusa.run("sandbox", "create", "own", "--listen", old.listener)
    service.start()

    assert_closed(waiting)
    assert old.get(origin).status == 200


def test_a_kept_unix_listener_whose_name_is_gone_is_made_again(eclusa, service, origin):
    path = eclusa.folder / "s"
    service.start("--listen", f"unix:{path}")
    service.stop()
    os.unlink(path)

    service.start("--listen", f"unix:{path}")

    assert Guest.of(service, "default").get(origin).status == 200
