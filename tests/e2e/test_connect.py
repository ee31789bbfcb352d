"""`eclusa connect`: stdin and stdout as a tunnel through the proxy."""
import contextlib
import os
import random
from concurrent.futures import ThreadPoolExecutor
from subprocess import PIPE

import pytest

from harness.connect import inside, ssh, ssh_origin_fixture  # noqa: F401
from harness.origin import Handover, shout
from harness.program import assert_no_sanitizer_report
from harness.wait import PATIENCE

pytestmark = pytest.mark.isolated


def connect(proxy, *arguments, **options):
    environment = inside(**proxy.variables)
    return proxy.eclusa.run("connect", *arguments, env=environment, **options)


@pytest.fixture
def loud(make_origin):
    return make_origin(tls=False, raw=shout)


@pytest.fixture
def tunnel(eclusa, make_origin, serve):
    """Starts the command with a tunnel open. Returns its process and the origin's end."""
    with contextlib.ExitStack() as cleanup:
        def start(stdout=PIPE):
            origin = make_origin(tls=False, raw=(handover := Handover()))
            proxy = serve([origin.rule(tunnel=True)])
            process = cleanup.enter_context(eclusa.start(
                "connect", origin.name, origin.port, stdin=PIPE, stdout=stdout, stderr=PIPE,
                env=inside(**proxy.variables)))
            cleanup.callback(process.kill)
            return process, cleanup.enter_context(handover.take()[0])

        yield start


def ending(process):
    """Its status and what it said, with its stdin still open."""
    status, message = process.wait(PATIENCE), process.stderr.read().decode()
    assert_no_sanitizer_report(message)
    return status, message


def test_the_end_of_stdin_is_passed_on_and_the_answer_still_comes(eclusa, loud, serve):
    result = connect(serve([loud.rule(tunnel=True)]), "api.test", loud.port, input="hello")

    assert (result.stdout, result.stderr) == ("HELLO", "")
    record = eclusa.record(kind="tunnel", host="api.test", sandbox="default")
    assert (record["bytes_up"], record["bytes_down"]) == (5, 5)


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_the_host_may_be_an_address_as_ssh_writes_it(make_origin, serve, address):
    origin = make_origin(name=address, address=address, tls=False, raw=shout)

    result = connect(serve([origin.rule(tunnel=True)]), address, origin.port, input="hello")

    assert result.stdout == "HELLO"


def test_it_ends_with_the_server_though_stdin_is_open(tunnel):
    process, server = tunnel()

    server.send("goodbye")
    server.socket.close()

    assert ending(process) == (0, "")
    assert process.stdout.read() == b"goodbye"


def test_a_reset_is_a_failure(tunnel):
    process, server = tunnel()
    process.stdin.write(b"part")
    process.stdin.flush()
    server.read(4)

    server.reset()

    status, message = ending(process)
    assert status == 2 and "the connection was cut" in message


def test_a_server_that_writes_before_it_reads_causes_no_deadlock(tunnel):
    process, server = tunnel()
    up, down = b"up" + random.randbytes(16 << 20), random.randbytes(16 << 20)

    def converse():
        with server:
            server.send(down)
            return server.read_to_end()

    with ThreadPoolExecutor() as threads:
        arrived = threads.submit(converse)
        output, errors = process.communicate(up, PATIENCE)

    assert (output == down, arrived.result() == up) == (True, True)
    assert (process.returncode, errors) == (0, b"")


def test_a_stdout_that_does_not_block_loses_nothing(tunnel):
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    process, server = tunnel(stdout=writer)
    os.close(writer)
    data = random.randbytes(4 << 20)

    with ThreadPoolExecutor() as threads, open(reader, "rb") as output:
        arrived = threads.submit(output.read)
        with server:
            server.send(data)
        assert ending(process) == (0, "")
        assert (arrived.result() == data) is True


def test_it_ends_when_its_reader_has_gone(tunnel):
    process, server = tunnel()
    process.stdout.close()

    server.send("unread")

    assert ending(process)[0] == 2
    assert server.read_to_close() == b""


def test_a_refusal_is_explained_on_stderr_with_the_way_to_allow_it(dns, serve):
    result = connect(serve([]), "git.test", 22, status=1)

    assert not result.stdout and not dns.queries
    assert "not_allowed" in result.stderr and "git.test:22 --tunnel" in result.stderr


def test_an_origin_out_of_reach_is_a_failure_not_a_refusal(loud, serve):
    loud.close()

    result = connect(serve([loud.rule(tunnel=True)]), "api.test", loud.port, status=2)

    assert "connect_failed" in result.stderr and not result.stdout


def test_a_wrong_password_is_refused_and_not_repeated(loud, serve):
    proxy = serve([loud.rule(tunnel=True)])

    result = connect(proxy, "--proxy", f"http://default:hunter2@{proxy.listeners[0]}", "api.test",
                     loud.port, status=1)

    assert "unidentified" in result.stderr and "hunter2" not in result.stderr


@pytest.mark.parametrize("name", ["https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY"])
def test_any_of_the_proxy_variables_will_do(eclusa, loud, serve, name):
    url = serve([loud.rule(tunnel=True)]).variables["https_proxy"]
    environment = inside(**{"https_proxy": "", name: url})

    assert eclusa.run("connect", "api.test", loud.port, input="a", env=environment).stdout == "A"


def test_the_proxy_may_be_written_in_the_usual_ways(eclusa, loud, serve, tmp_path):
    proxy = serve([loud.rule(tunnel=True)], "--listen", "127.0.0.1:0", "--listen", "[::1]:0")
    ipv4, ipv6 = proxy.listeners
    own = f"unix:{tmp_path}/task@127.0.0.1"
    eclusa.run("sandbox", "create", "task", "--listen", own)
    user = f"default:{proxy.password}"

    for url in [f"http://{user}@{ipv4}/", f"{user}@{ipv4}", f"http://{user}@{ipv6}",
                f"http://%64efault:{proxy.password}@{ipv4}", own]:
        assert connect(proxy, "--proxy", url, "api.test", loud.port, input="a").stdout == "A"


@pytest.mark.parametrize("words, hint", [
    (["api.test", 22], "no proxy is named"),
    (["--proxy", "socks5://me:hunter2@127.0.0.1:1", "api.test", 22], "is written http://"),
    (["--proxy", "https://127.0.0.1:1", "api.test", 22], "is written http://"),
    (["--proxy", "http://me:hunter2@127.0.0.1:1", "api.test", 22], "the proxy at 127.0.0.1:1"),
    (["--proxy", "unix:absent.sock", "api.test", 22], "the proxy at unix:absent.sock"),
    (["--proxy", "127.0.0.1:1", "api.test\r\nX: y", 22], "api.test"),
    (["--proxy", "127.0.0.1:1", "api.test", "ssh"], "ssh"),
    (["--proxy", "127.0.0.1:1", "api.test", 65536], "65536"),
    (["api.test"], "PORT"),
])
def test_what_keeps_it_from_the_proxy_is_said_without_the_password(eclusa, words, hint):
    result = eclusa.run("connect", *words, env=inside(), status=2)

    assert hint in result.stderr and "hunter2" not in result.stderr
    assert not result.stdout


@pytest.mark.parametrize("reply, status, output, hint", [
    ("HTTP/1.1 200 OK\r\n\r\nat once", 0, "at once", ""),
    ("HTTP/1.0 403 Forbidden\r\n\r\n", 1, "", "403 Forbidden"),
    ("HTTP/1.1 503 Busy\r\nContent-Length: 99\r\n\r\nshort", 2, "", "503 Busy"),
    ("SSH-2.0-server\r\n", 2, "", "no HTTP reply"),
], ids=["bytes with the head", "refusal", "cut body", "not HTTP"])
def test_another_proxys_replies_are_understood(eclusa, make_origin, reply, status, output, hint):
    def answer(wire, _):
        wire.send(reply)
        return False
    other = make_origin(answer, name="127.0.0.1", tls=False)

    result = eclusa.run("connect", "--proxy", other.url, "git.test", 22, status=status)

    assert other.requests[0].line == "CONNECT git.test:22 HTTP/1.1"
    assert result.stdout == output and hint in result.stderr


def test_ssh_runs_a_command_through_it(eclusa, serve, ssh_origin):
    proxy = serve([ssh_origin.rule(tunnel=True)])

    result = ssh(proxy, ssh_origin, "tr a-z A-Z; exit 7", input="hello\n" * 1000, check=False)

    assert (result.returncode, result.stderr) == (7, "")
    assert result.stdout == "HELLO\n" * 1000
    assert eclusa.record(kind="tunnel", host="git.test")["decision"] == "allow"


def test_ssh_shows_why_it_is_refused(serve, ssh_origin):
    result = ssh(serve([]), ssh_origin, "true", check=False)

    assert result.returncode == 255 and "not_allowed" in result.stderr
    assert not ssh_origin.connections


def test_ssh_shows_that_the_rule_needs_a_tunnel(eclusa, serve, ssh_origin):
    result = ssh(serve([ssh_origin.rule()]), ssh_origin, "true", check=False)

    assert result.returncode == 255 and not ssh_origin.connections
    assert "tunnel" in result.stderr
    eclusa.record(host="git.test", decision="deny")
