"""`eclusa top`, as it is seen and used in a real terminal."""
import contextlib
import os
import re
import signal
import socket
import subprocess

import pytest

from harness.program import ECLUSA
from harness.run import host_fixture, needs  # noqa: F401
from harness.sandbox import Admin, Guest, states
from harness.tmux import Tmux
from harness.wait import wait_for
from harness.workers import stopped

COLOUR = re.compile(r"\x1b\[([0-9]+;)*(3[0-7]|38;)")


@pytest.fixture
def terminal(eclusa):
    needs("tmux", "bash")
    made = Tmux(eclusa.folder, eclusa.environment)
    yield made
    made.close()


@pytest.fixture
def proxy(serve, plain):
    return serve({"allow": [plain.rule()], "deny": ["denied.test"],
                  "profiles": {"small": {"limits": {"requests": "4/day"}}}})


@pytest.fixture
def top(terminal, proxy):
    """It must also end well, which is when a leak would show."""
    terminal.start("top")
    terminal.line("default", "active")
    yield terminal
    terminal.resize(80, 24)
    terminal.press("q", "q")
    terminal.line("ended with 0.")


def choose_refusal(top, host):
    top.line("403", host)
    top.press("a")
    top.cursor(host)


def ask_to_allow(top, host):
    choose_refusal(top, host)
    top.press("a")
    top.line("y add it")


def dialog_text(top):
    """With no spaces, since it is wrapped."""
    return "".join("".join(line.strip("│|") for line in top.text().split("\n")
                           if line.startswith(("│", "|"))).split())


# Watching


def test_it_shows_each_sandboxs_requests_refusals_bytes_and_budget(top, proxy, plain):
    guest = Guest.create(proxy, "task-1", "--profile", "small")

    guest.post(plain, b"x" * 2500)
    guest.get(plain, "/things")
    guest.try_connect("other.test:443")[0].socket.close()

    top.line("200", "task-1", "GET", f"{plain.authority}/things")
    top.line("403", "task-1", "other.test", "not_allowed")
    top.line("task-1", "active", "▇", " 1 2.5kB", "━━━──", "50% requests")
    top.line("1 refused", "1 server")
    top.until(lambda text: proxy.get(plain.url) and re.search(r"default +active +[1-9]", text),
              "a rate")


def test_a_declared_sandboxs_own_limit_is_its_budget(terminal, serve, plain, tmp_path):
    (tmp_path / "serve.yaml").write_text(
        "sandboxes: [{name: ann, source: 127.0.0.11, limits: {requests: 4/day}}]")
    proxy = serve({"allow": [plain.rule()], "limits": {"requests": "100/day"}},
                  "--config", "serve.yaml")
    Guest(proxy, source="127.0.0.11").get(plain)

    terminal.start("top")

    terminal.line("ann", "25% requests")


def test_it_shows_what_came_before_it_wherever_the_log_goes(terminal, serve):
    proxy = serve([], "--audit", "-", stdout=subprocess.DEVNULL)
    proxy.get("https://early.test/")

    terminal.start("top")

    terminal.line("403", "early.test", "not_allowed")


def test_servers_and_sandboxes_come_and_go(eclusa, terminal, serve):
    terminal.start("top")
    terminal.line("Nothing is running")
    assert not eclusa.home.exists()

    first, second = serve([]), serve([])
    eclusa.run("sandbox", "create", "brief")
    terminal.line("2 servers")
    terminal.line("brief", "active")
    terminal.line("Sandboxes 2 ")

    eclusa.run("sandbox", "rm", "brief")
    terminal.line("brief", "gone")
    first.process.kill()  # which leaves its socket behind
    terminal.line("1 server ")
    second.get("https://later.test/")
    terminal.line("later.test")
    terminal.line("default", "active")


def test_an_instance_that_does_not_answer_holds_up_nothing_else(top, proxy, serve):
    other = serve(None)
    top.line("2 servers")

    with stopped([proxy.process.pid]):
        top.line(f"server {proxy.process.pid}", "does not answer")
        other.get("https://meanwhile.test/")
        top.line("meanwhile.test")
        top.press("?")
        top.line("Keys")
        top.press("q")

    top.lacks("does not answer")


def test_what_status_warns_of_can_be_read_in_full(top, eclusa):
    eclusa.write_policy("alow: []")
    eclusa.run("reload", status=2)
    top.line("the last reload failed")

    top.press("BTab", "Enter")

    top.line("Esc close")
    assert '"alow"' in dialog_text(top)


def test_the_filter_and_r_narrow_what_is_shown(top, proxy, plain):
    Guest.create(proxy, "needle").get(plain, "/sewing")
    proxy.get("https://haystack.test/")
    top.line("haystack.test")

    top.press("/", "NEEDx", "BSpace", "Enter")
    top.line("Sandboxes 1 /NEED ")
    assert "/sewing" in top.lacks("haystack.test")

    top.press("Escape")
    top.line("haystack.test")
    top.press("r")
    assert "haystack.test" in top.lacks("/sewing")


def test_every_one_of_more_sandboxes_than_a_page_holds_is_listed(top, proxy):
    admin = Admin(proxy)
    for number in range(1, 511):
        admin.create(f"task-{number}")
    top.line("Sandboxes 511 ")

    top.press("Tab", "End")

    top.cursor("task-510")
    first = admin.call("GET", "/v1/usage")[1]
    assert first["more"] and len(first["sandboxes"]) == 500


# The cursor


def test_the_refusal_under_the_cursor_stays_while_others_arrive(top, proxy, eclusa):
    proxy.get("https://wanted.test/")
    choose_refusal(top, "wanted.test")

    for _ in range(30):
        proxy.get("https://unwanted.test/")
    top.line("held, 30 new")
    top.press("a")
    top.line("y add it")
    top.press("y")

    top.line("Allowed wanted.test")
    assert "unwanted" not in eclusa.policy_file.read_text()


def test_the_sandbox_under_the_cursor_stays_when_it_is_overtaken_or_gone(top, proxy, plain, eclusa):
    Guest.create(proxy, "aa")
    busy = Guest.create(proxy, "zz")
    top.line("zz", "active")
    top.press("Tab")
    top.cursor("aa")

    busy.get(plain, "/busy")
    eclusa.run("sandbox", "rm", "aa")
    top.line("/busy")
    top.line("▸aa", "gone")
    top.press("p")

    top.line("That sandbox is gone")
    top.press("Escape")
    top.until(lambda text: text.split("\n")[3].startswith(" zz"), "the busiest to come first")


def test_keys_that_are_typed_ahead_confirm_nothing(top, proxy, eclusa):
    before = eclusa.policy_file.read_text()
    proxy.get("https://pasted.test/")
    top.line("pasted.test")

    top.press("aay")
    top.line("y add it")
    top.press("Enter", "n")

    top.lacks("add it")
    assert eclusa.policy_file.read_text() == before


def test_nothing_is_confirmed_until_all_of_it_has_been_shown(top, proxy, eclusa):
    proxy.get("https://small.test/")
    choose_refusal(top, "small.test")
    top.resize(40, 7)
    top.until(lambda text: "a allow host" in text.split("\n")[6], "the new size")
    top.press("a")
    top.line("more below")

    top.press("y", "Down")
    top.lacks("- small.test")
    assert "Allow this host?" in top.text() and "small.test" not in eclusa.policy_file.read_text()

    top.until(lambda text: "y add it" in text or top.press("Space"), "the dialog's end")
    top.press("y")
    top.line("Allowed small.test")


# Acting


def test_a_sandbox_is_paused_and_resumed(top, proxy, plain, eclusa):
    top.press("p", "p")
    top.line("Pause default?")
    top.press("y")
    top.line("▸default", "paused")
    assert proxy.get(plain.url).status == 403

    top.press("p")
    top.line("Resume default?")
    top.press("y")
    top.line("▸default", "active")
    top.line("Resumed default")
    assert proxy.get(plain.url).status == 200
    assert eclusa.record(action="sandbox_pause", sandbox="default")


def test_a_refused_host_is_added_as_shown_and_as_the_command_would(top, proxy, eclusa):
    twin = eclusa.folder / "twin.yaml"
    twin.write_text(eclusa.policy_file.read_text())
    eclusa.run("policy", "allow", "new.test:8443", "--policy", twin)
    proxy.get("https://new.test:8443/")

    ask_to_allow(top, "new.test:8443")
    top.line("add", "- new.test:8443")
    assert str(eclusa.policy_file) in dialog_text(top)
    top.press("y")

    top.line("Allowed new.test:8443")
    assert eclusa.policy_file.read_text() == twin.read_text()
    proxy.connect("new.test:8443").socket.close()


def test_a_host_is_allowed_only_for_the_profile_that_was_refused(top, proxy):
    guest = Guest.create(proxy, "task-1", "--profile", "small")
    guest.try_connect("new.test:443")[0].socket.close()

    ask_to_allow(top, "new.test")
    top.line("profiles.small.allow")
    top.press("y")

    top.line("Allowed new.test")
    wire, reply = guest.try_connect("new.test:443")
    wire.socket.close()
    assert (reply.status, proxy.get("https://new.test/").status) == (200, 403)


def test_allowing_a_host_does_not_bring_back_a_profile_that_was_removed(top, proxy, plain, eclusa):
    guest = Guest.create(proxy, "task-1", "--profile", "small")
    proxy.reload({"allow": [plain.rule()]})
    guest.try_connect("new.test:443")[0].socket.close()

    ask_to_allow(top, "new.test")
    top.press("y")

    top.line("Allowing new.test went wrong")
    assert "small" not in eclusa.policy_file.read_text() and guest.get(plain).status == 403
    top.press("BTab", "Enter")
    top.line("Esc close")
    assert "hasnoprofilesmall" in dialog_text(top)


def test_a_server_with_no_policy_file_gets_the_homes(terminal, serve, eclusa):
    proxy = serve(None)
    proxy.get("https://new.test/")
    terminal.start("top")

    ask_to_allow(terminal, "new.test")
    assert f"{eclusa.home}/policy.yaml,whichisnew" in dialog_text(terminal)
    terminal.press("y")

    terminal.line("Allowed new.test")
    proxy.connect("new.test:443").socket.close()


@pytest.mark.parametrize("policy, url, why", [
    ({"deny": ["a.test"]}, "https://a.test/", "this is denied_by_rule"),
    ({"allow": [{"hosts": ["a.test"], "secret": "acme"}]}, "http://a.test/", "covers that host"),
    ({"allow": []}, "https://127.0.0.9/", "Only a name"),
    ("locked-down", "https://a.test/", "is a preset"),
], ids=["denied", "guarded", "address", "preset"])
def test_what_a_bare_rule_should_not_lift_is_not_offered(terminal, serve, policy, url, why):
    proxy = serve(None, "--policy", policy) if isinstance(policy, str) else serve(policy)
    proxy.get(url)
    terminal.start("top")
    choose_refusal(terminal, url.split("/")[2])

    terminal.press("a")

    terminal.line(why)


def test_an_edit_that_the_server_does_not_take_is_a_problem(top, proxy, eclusa):
    proxy.get("https://new.test/")
    eclusa.write_policy({"allow": ["**"]})

    ask_to_allow(top, "new.test")
    top.press("y")

    top.line("Allowing new.test went wrong")
    top.press("BTab", "Enter")
    top.line("Esc close")
    assert "didnottakeit" in dialog_text(top)
    assert proxy.get("https://other.test/").status == 403

    top.press("q", "Escape")
    top.line("Problems 2 ")
    top.press("Escape")
    top.line("Problems 1 ")


def test_a_run_is_shown_paused_and_seen_to_end(host, tmp_path):
    needs("tmux", "bash", "curl")
    host.write_policy([])
    run = host.shell()
    name = host.runs()[0]["name"]
    with contextlib.closing(Tmux(tmp_path, host.environment)) as top:
        top.start("top")
        assert not run.can("curl -sf https://inside.test/")
        top.line("403", name[:8], "inside.test")
        top.line("1 run")

        top.press("p", "p")
        top.line(f"Pause {name}?")
        top.line("command", "sh")
        top.press("y")
        top.line(f"Paused {name}")
        assert states(host)[name] == "paused"

        run.finish()
        top.line(name[:8], "gone")


@pytest.mark.parametrize("file", ["egress.yaml", None], ids=["the project's", "the home's"])
def test_a_host_that_a_run_refused_is_allowed_in_that_runs_policy(host, tmp_path, file):
    needs("tmux", "bash", "curl")
    host.user = None  # top runs as whoever runs the tests
    path = host.write(file, "allow: []\n") if file else host.policy_file
    run = host.shell(*(["--policy", file] if file else []))
    assert "not_allowed" in run.ask("curl -s http://new.test/")
    with contextlib.closing(Tmux(tmp_path, host.environment)) as top:
        top.start("top")
        ask_to_allow(top, "new.test")
        assert str(path) in dialog_text(top)

        top.press("y")

        top.line("Allowed new.test")
    assert "new.test" in path.read_text()
    assert "dns_failed" in run.ask("curl -s http://new.test/")


def test_it_needs_no_passphrase(terminal, serve, eclusa, plain):
    phrase = eclusa.folder / "phrase"
    phrase.write_text("seven tired herons")
    eclusa.run("ca", "bundle")
    eclusa.run("secret", "rekey", "--new-passphrase-file", phrase)
    eclusa.environment["ECLUSA_PASSPHRASE_FILE"] = str(phrase)  # which the terminal lacks
    proxy = serve({"ask": [plain.rule()]})
    proxy.get("https://new.test/")
    terminal.start("top")

    ask_to_allow(terminal, "new.test")
    terminal.press("y")
    terminal.line("Allowed new.test")
    with Guest.of(proxy, "default").begin(plain, "GET", "/it") as wire:
        ask_to_answer(terminal, "/it", "a")
        terminal.press("y")
        assert wire.read_message().status == 200
    terminal.press("p", "p")
    terminal.line("Pause default?")
    terminal.press("y")

    terminal.line("Paused default")
    eclusa.run("log", "verify")


def test_nothing_is_let_out_while_a_run_has_not_said_which_terminal_it_has(eclusa, top, proxy):
    proxy.get("https://new.test/")
    with socket.socket(socket.AF_UNIX) as silent, contextlib.chdir(eclusa.home / "instances"):
        silent.bind("run-7-0.sock")
        silent.listen()
        top.line("1 run")
        choose_refusal(top, "new.test")

        top.press("a")

        top.line("Run 7 does not answer, and may share this terminal")
    top.lacks("1 run")
    top.press("a")
    top.line("y add it")


def test_nothing_is_let_out_from_a_terminal_that_a_run_shares(eclusa, terminal, proxy, dns):
    needs("bwrap", "nft")
    if not os.environ.get("ECLUSA_ISOLATED"):
        pytest.skip("needs namespaces, and none can be made here")
    (eclusa.folder / "project").mkdir()
    proxy.get("https://new.test/")
    terminal.enter(f"(cd project && exec {ECLUSA} run --resolver {dns.endpoint} -- sleep 100) &")
    terminal.start("top")
    terminal.line("run-", "active")
    choose_refusal(terminal, "new.test")

    terminal.press("a")

    terminal.line("shares this terminal")
    eclusa.run("sandbox", "rm", *(name for name in states(eclusa) if name != "default"))
    terminal.line("run-", "gone")


# Approvals


@pytest.fixture
def careful(proxy, make_origin, eclusa):
    """An origin whose requests wait."""
    origin = make_origin(name="careful.test")
    eclusa.set_secret("acme", "real-key-5e1f", "--host", origin.name)
    proxy.reload({"ask": [origin.rule(name="careful", secret="acme", reason="It deletes")]})
    return origin


def ask_to_answer(top, path, key):
    top.line("left", path)
    top.press(key)
    top.cursor(path)
    top.press(key)
    top.line("this request?")


def test_a_waiting_request_is_shown_in_full_and_allowed_once(top, proxy, careful, eclusa):
    path = f"/it/{'deep/' * 30}end?force=1"
    with Guest.of(proxy, "default").begin(careful, "DELETE", path, {"Content-Length": 2}) as wire:
        wire.send("{}")
        ask_to_answer(top, "/it/", "a")
        listed, = eclusa.json("approval", "ls")["approvals"]
        shown = dialog_text(top)
        assert f"DELETE{careful.url}{path}" in shown
        assert all(str(value).replace(" ", "") in shown for value in listed.values())
        assert not careful.requests

        top.press("y")

        assert wire.read_message().status == 200
    top.lacks("Waiting for you")
    assert not eclusa.json("approval", "ls")["standing"]


def test_a_waiting_request_is_allowed_for_an_hour(top, proxy, careful):
    guest = Guest.of(proxy, "default")
    with guest.begin(careful, "GET", "/again") as wire:
        ask_to_answer(top, "/again", "a")

        top.press("h")

        assert wire.read_message().status == 200
    top.line("Allowed request", "for 1h")
    assert guest.get(careful, "/again").status == 200


def test_a_waiting_request_is_not_also_a_problem(top, proxy, careful, eclusa):
    with Guest.of(proxy, "default").begin(careful, "DELETE", "/it"):
        top.line("left", "/it")
        eclusa.write_policy("alow: []")
        eclusa.run("reload", status=2)

        top.line("the last reload failed")

        assert "Problems 1 " in top.text()


def test_a_waiting_request_is_denied(top, proxy, careful):
    with Guest.of(proxy, "default").begin(careful, "DELETE", "/it") as wire:
        ask_to_answer(top, "/it", "d")

        top.press("h", "y")

        assert wire.read_message().refusal == (403, "approval_denied")
    top.line("403", "approval_denied")


def test_an_answer_never_passes_to_the_request_that_took_anothers_place(top, proxy, careful,
                                                                        eclusa):
    guest = Guest.of(proxy, "default")
    with guest.begin(careful, "GET", "/bait"):
        ask_to_answer(top, "/bait", "a")
        eclusa.run("approval", "deny", eclusa.json("approval", "ls")["approvals"][0]["id"])
    with guest.begin(careful, "DELETE", "/switch"):
        wait_for(lambda: eclusa.json("approval", "ls")["approvals"])

        top.press("y")

        top.line("no request with this ID is waiting")
        top.line("left", "/switch")
        assert not careful.requests


# The terminal


@pytest.mark.parametrize("locale", ["C.UTF-8", "C"])
def test_a_sandboxs_text_stays_text(terminal, proxy, plain, eclusa, locale):
    terminal.start("top", LC_ALL=locale)
    terminal.line("default", "active")
    terminal.command("pipe-pane", f"cat >{eclusa.folder}/written")

    for path in b"/a\x1b]2;x\x07", b"/b\xc2\x9b2J\xe2\x80\xae\xcc\x81\x9b%s%n":
        with proxy.open() as wire:
            wire.send(b"GET %s%s HTTP/1.1\r\nHost: %s\r\nProxy-Authorization: %s\r\n\r\n"
                      % (plain.url.encode(), path, plain.authority.encode(),
                         proxy.credentials.encode()))
            wire.read_message()
    terminal.line("default", "/b\\xc2\\x9b")
    terminal.press("BTab", "Enter")

    terminal.line("Esc close")
    assert r"/b\xc2\x9b2J\xe2\x80\xae\xcc\x81\xc2\x9b%s%n" in dialog_text(terminal)
    wait_for(lambda: b"close" in (eclusa.folder / "written").read_bytes())
    written = (eclusa.folder / "written").read_bytes()
    assert not any(bad in written for bad in (b"\x1b]", b"\x07", b"\xc2\x9b", b"\xe2\x80\xae"))
    assert written.isascii() == (locale == "C")


@pytest.mark.parametrize("unwanted", ["", "1"])
def test_colour_is_used_unless_it_is_unwanted(terminal, proxy, unwanted):
    proxy.get("https://red.test/")
    terminal.start("top", NO_COLOR=unwanted)

    terminal.line("red.test")

    assert bool(COLOUR.search(terminal.text("-e"))) == (not unwanted)


def test_it_fits_whatever_size_the_terminal_is_given(top, proxy):
    proxy.get(f"https://{'long-' * 12}a.test/")
    top.line("long-long", "…", "not_allowed")

    for width, height in (160, 50), (100, 30), (60, 12), (40, 8):
        top.resize(width, height)
        top.until(lambda text: len(text.split("\n")[1]) == width and "403" in text
                  and "q quit" in text.split("\n")[height - 1], f"{width} by {height}")
    top.press("?")
    for width, height in (20, 4), (2, 2), (1, 1), (80, 24):
        top.resize(width, height)
        top.press("Down")

    top.line("Esc close")


def test_ctrl_l_repaints_what_another_program_has_written_over(top):
    with open(os.open(top.ask("#{pane_tty}"), os.O_WRONLY | os.O_NOCTTY), "w") as terminal:
        terminal.write("\x1b7\x1b[20;30Hgraffiti\x1b8")
    top.line("graffiti")

    top.press("C-l")

    top.lacks("graffiti")
    top.line("default", "active")


@pytest.mark.parametrize("ending, status", [
    ("q", 0), ("C-c", 130), (signal.SIGTERM, 143), (signal.SIGHUP, 129), (signal.SIGQUIT, 131),
    ("C-z", 148)])
def test_the_terminal_is_left_as_it_was_found(terminal, proxy, ending, status):
    terminal.enter("exec sh -i")  # unlike bash, it does not mend the modes itself
    usual = terminal.modes()
    terminal.start("top")
    terminal.line("default", "active")
    assert terminal.ask("#{alternate_on} #{cursor_flag}") == "1 0"

    terminal.press(ending) if isinstance(ending, str) else os.kill(terminal.pid, ending)
    if ending == "C-z":  # ncurses ignores one that comes while it writes a frame
        terminal.until(lambda text: "with 148" in text or terminal.press(ending), "the stop")

    wait_for(lambda: terminal.ask("#{alternate_on} #{cursor_flag} #{keypad_flag}") == "0 1 0")
    if ending == "C-c":  # the shell drops the rest of the line
        terminal.enter("echo ended with $?.")
    terminal.line(f"ended with {status}.")
    assert terminal.modes() == usual
    if ending == "C-z":
        terminal.enter("fg")
        terminal.line("default", "active")


def test_it_ends_when_its_terminal_goes(eclusa, proxy):
    master, slave = os.openpty()
    process = eclusa.start("top", stdin=slave, stdout=slave, start_new_session=True,
                           env={**eclusa.environment, "TERM": "xterm"})
    os.close(slave)
    assert os.read(master, 1)

    os.close(master)

    assert wait_for(process.poll) == -signal.SIGHUP


def test_a_bare_eclusa_opens_it_only_on_a_terminal_with_a_server_running(terminal, serve, eclusa):
    terminal.start()
    terminal.line("a command is missing")
    serve([])
    assert "a command is missing" in eclusa.run(status=2).stderr
    terminal.enter(f"{ECLUSA} 2>&1 | sed s/missing/absent/")
    terminal.line("a command is absent")

    terminal.start()

    terminal.line("default", "active")


@pytest.mark.parametrize("kind", ["dumb", "no-such-terminal"])
def test_it_says_so_where_it_cannot_draw(terminal, eclusa, kind):
    assert "needs a terminal" in eclusa.run("top", status=2).stderr

    terminal.start("top", TERM=kind)

    terminal.line("cannot draw", kind)
    terminal.line("ended with 2.")


def test_ncurses_is_not_loaded_by_anything_else():
    needed = subprocess.run([needs("ldd"), ECLUSA], capture_output=True, text=True).stdout

    assert "libevent" in needed and "curses" not in needed and "tinfo" not in needed
