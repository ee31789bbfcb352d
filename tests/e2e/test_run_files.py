"""What a command under `eclusa run` sees, what it can change, and which variables it inherits."""
import json
import os
import pwd
import shlex
import socket

import pytest

from harness import mmdb
from harness.run import host_fixture, needs, python  # noqa: F401
from harness.wait import wait_for

KEY = "real-key-51d0c6e2"
PRIVATE = "private-text"
TOOL = "#!/bin/sh\necho ran\n"
COMMIT = "git -c user.name=A -c user.email=a@example.test commit -q --allow-empty -m first"

# Each way to put other contents at the path in $1.
CHANGES = ['echo changed >>"$1"', 'rm -f "$1"', 'mv "$1" "$1.old"', 'chmod 666 "$1"',
           'echo changed >new && mv -f new "$1"', 'ln "$1" alias && echo changed >>alias']


def assert_cannot_change(run, *paths):
    for path in paths:
        for change in CHANGES:
            assert not run.can(f"set -- {shlex.quote(str(path))}; {change}"), (path, change)


def assert_cannot_move(run, *paths):
    for path in paths:
        assert not run.can(f"mv {path} {path}.old"), path


def assert_refused(host, *flags, said, **options):
    result = host.sealed("echo ran", *flags, status=125, **options)
    assert not result.stdout and said in result.stderr, result.stderr


def variables_in(host, *flags, **options):
    listing = host.sealed(["env", "-0"], *flags, **options).stdout
    return dict(each.split("=", 1) for each in listing.split("\0")[:-1])


def explain(host, *flags, **options):
    return host.json("run", "--explain", *flags, **options)


@pytest.fixture
def repository(host):
    needs("git")
    host.call("sh", "-c", f"git init -q && {COMMIT}")
    return host.project / ".git"


# The system and the host


def test_the_system_is_read_only(host):
    paths = [path for path in ("/", "/usr", "/etc", "/opt", "/sys", "/var/lib/dpkg", "/run/eclusa")
             if os.path.isdir(path) or path == "/run/eclusa"]
    host.user = None

    host.sealed(python(f"import os\nfor path in {paths}:\n"
                       "    assert os.statvfs(path).f_flag & os.ST_RDONLY, path"))


def test_password_hashes_and_host_keys_cannot_be_read_even_by_root(host):
    host.user = None

    result = host.sealed("for file in /etc/passwd /etc/shadow /etc/gshadow /etc/ssh/ssh_host_*_key;"
                         "do if test -s $file && test -r $file; then echo $file; fi; done")

    assert result.stdout == "/etc/passwd\n"


def test_temporary_folders_are_its_own_and_last_for_one_run(host):
    neighbour = host.write(host.folder / "neighbour")
    paths = [f"{folder}/{host.folder.name}.mine"
             for folder in ("/tmp", "/var/tmp", "/run", "/dev/shm", "$XDG_RUNTIME_DIR")]
    first, second = host.shell(), host.shell()

    first.ask(f"touch {' '.join(paths)}")

    assert not first.can(f"test -e {neighbour}")
    for path in paths:
        assert not second.can(f"test -e {path}") and not os.path.exists(path)


def test_the_hosts_processes_are_not_there(host):
    outsider = host.spawn("sleep", "600")
    run = host.shell()

    assert set(run.ask("cat /proc/[0-9]*/comm").split()) <= {"eclusa", "sh", "cat"}
    assert outsider.poll() is None


@pytest.mark.parametrize("place", ["project/agent.sock", "project/node_modules/agent.sock",
                                   "user/.ssh/agent.sock", "user/.local/bin/agent.sock",
                                   "shown/agent.sock", "abstract"])
def test_the_hosts_sockets_are_out_of_reach(host, place):
    address = f"\0{host.folder}" if place == "abstract" else str(host.folder / place)
    for folder in "project/node_modules", "user/.ssh", "user/.local/bin", "shown":
        (host.folder / folder).mkdir(parents=True)
    connect = python(f"import socket\nsocket.socket(socket.AF_UNIX).connect({address!r})")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        host.call("sh", "-c", connect)

        result = host.sealed(connect, "--read", host.folder / "shown", status=1)

    assert "Error" in result.stderr


def test_it_has_no_privileges_and_cannot_make_a_user_namespace(host):
    needs("unshare")
    host.user = None
    run = host.shell()

    assert run.ask("grep -E '^(CapEff|CapPrm|NoNewPrivs)' /proc/self/status").split()[1::2] == [
        "0" * 16, "0" * 16, "1"]
    assert not run.can("unshare --user true")


def test_it_has_no_io_uring_and_no_keyrings(host):
    keyctl = {"x86_64": 250, "aarch64": 219}.get(os.uname().machine)
    if not keyctl:
        pytest.skip("needs this machine's system call numbers")

    host.sealed(python(
        f"import ctypes, errno\nlibc = ctypes.CDLL(None, use_errno=True)\nfor n in 425, {keyctl}:\n"
        "    assert (libc.syscall(n, 0, 0, 0), ctypes.get_errno()) == (-1, errno.ENOSYS), n"))


# The working directory and the home


def test_the_working_directory_is_writable_and_what_is_made_there_is_the_users(host):
    mine = host.write("old", "from outside")

    result = host.sealed("pwd; mkdir made && mv old made/new")

    assert result.stdout == f"{host.project}\n"
    assert (host.project / "made/new").read_text() == "from outside" and not mine.exists()
    assert (host.project / "made").stat().st_uid == host.project.stat().st_uid


@pytest.mark.parametrize("place, said", [
    ("user", "your home"), (".", "your home"), ("/", "your home"), ("link", "your home"),
    ("/usr", "the system's"), ("/proc", "processes"), ("user/.local/state/eclusa", "eclusa's own")])
def test_a_working_directory_that_would_show_too_much_is_refused(host, place, said):
    (host.folder / "link").symlink_to(host.user_home)
    host.write_policy([])

    assert_refused(host, said=said, cwd=host.folder / place)


def test_a_project_under_the_home_shows_none_of_the_rest(host):
    project = host.write("~/src/app/file", "mine").parent
    for path in "~/.ssh/id_ed25519", "~/.aws/credentials", "~/.bashrc", "~/src/other/file":
        host.write(path, PRIVATE)
    host.set_secret("acme", KEY, "--host", "api.test")

    result = host.sealed('find "$HOME" -type f; echo more >>file', cwd=project)

    assert result.stdout == f"{project}/file\n" and (project / "file").read_text() == "minemore\n"


def test_its_home_lasts_for_that_project_alone(host):
    namesake = host.write(host.folder / "elsewhere/project/file").parent
    real = host.write("~/.settings", "real")

    host.sealed("echo kept >~/.settings")

    assert host.sealed("cat ~/.settings").stdout == "kept\n"
    host.sealed("test ! -e ~/.settings", cwd=namesake)
    assert real.read_text() == "real"
    assert [each.read_text() for each in host.home.glob("projects/*/.settings")] == ["kept\n"]


@pytest.mark.parametrize("home", ["", "/", "/nonexistent"])
def test_a_user_without_a_home_gets_one(host, home):
    own = {"HOME": home, "ECLUSA_HOME": str(host.home), "ECLUSA_KEY_FILE": str(host.key_file)}

    assert host.sealed("echo kept >~/file && cat ~/file", env=own).stdout == "kept\n"


def test_a_link_left_in_its_home_does_not_lead_a_later_run_to_the_host(host):
    target = host.write(host.folder / "target/file", PRIVATE).parent
    host.sealed(f"ln -s {target} ~/.cargo; ln -s {target} ~/.nvm")
    host.write("~/.cargo/bin/cargo", TOOL, 0o755)
    host.write("~/.nvm/node", TOOL, 0o755)

    result = host.sealed(f"~/.cargo/bin/cargo && ~/.nvm/node && test ! -e {target}")

    assert result.stdout == "ran\nran\n" and os.listdir(target) == ["file"]


def test_tools_under_the_real_home_run_read_only_and_without_their_credentials(host):
    tools = [host.write(f"~/{path}", TOOL, 0o755) for path in (
        ".nvm/versions/node/v22/bin/my-node", ".pyenv/shims/my-python", ".cargo/bin/my-cargo",
        ".rustup/toolchains/stable/bin/my-rustc", ".local/bin/my-tool", "sdk/bin/on-the-path")]
    library = host.write("~/.local/lib/python3/module.py", "code")
    for path in (".cargo/credentials.toml", ".npmrc", ".pypirc", ".nvm/.npmrc", "sdk/token",
                 ".nvm/versions/node/v22/etc/npmrc", ".pyenv/versions/3.12/pip.conf",
                 ".local/share/keyrings/login", ".config/gh/hosts.yml"):
        host.write(f"~/{path}", PRIVATE)
    path = ":".join([*(str(tool.parent) for tool in tools), host.environment["PATH"]])
    run = host.shell(env={"PATH": path})

    assert [run.ask(tool.name) for tool in tools] == ["ran"] * len(tools)
    assert run.ask(f"cat {library}") == "code"
    assert not run.can(f"grep -rq {PRIVATE} ~")
    assert not any(run.can(f"touch {each.parent}/new") for each in [*tools, library])


def test_a_program_linked_from_local_bin_runs_and_its_neighbours_stay_unseen(host):
    program = host.write("~/apps/agent/agent", TOOL, 0o755)
    links = host.write("~/.local/bin/other").parent
    (links / "agent").symlink_to(program)
    (links / "notes").symlink_to(host.write("~/apps/agent/token", PRIVATE))

    result = host.sealed("~/.local/bin/agent; ls ~/apps/agent")

    assert result.stdout.split() == ["ran", "agent"]


def test_a_home_on_the_path_is_not_shown(host):
    host.write("~/notes/private", PRIVATE)
    (host.user_home / "bin").symlink_to(".")
    path = f"{host.user_home}:{host.user_home}/bin:{host.user_home}/notes"

    host.sealed(f"! grep -rq {PRIVATE} ~/", env={"PATH": f"{path}:{host.environment['PATH']}"})


def test_git_knows_the_users_name_and_nothing_else_of_their_settings(host, repository):
    host.write("~/.gitconfig", "[include]\npath = identity\n[http]\nextraHeader = X-Key: private\n")
    host.write("~/identity", '[user]\nname = Inês \\"O\\" Silva\nemail = ines@example.test\n')

    settings = host.sealed("git commit -q --allow-empty -m second && git config --list").stdout

    assert host.call("git", "log", "-1", "--format=%an <%ae>").stdout == (
        'Inês "O" Silva <ines@example.test>\n')
    assert "X-Key" not in settings


# Guards in the project


def test_env_files_are_hidden_at_any_depth_and_templates_are_not(host):
    hidden = [".env", ".envrc", ".env.local", "a/b c/.env.production"]
    shown = [".env.example", ".env.sample", "a/.env.template", ".env.dist", ".environment",
             "venv/.env/pyvenv.cfg", "node_modules/package/.env"]
    for name in hidden + shown:
        host.write(name, PRIVATE)
    run = host.shell()

    assert sorted(run.ask(f"grep -rl {PRIVATE}").split("\n")) == sorted(shown)
    assert_cannot_change(run, *hidden)
    assert_cannot_move(run, "a")
    assert all((host.project / name).read_text() == PRIVATE for name in hidden)


def test_every_guard_holds_in_a_large_project(host):
    for number in range(400):
        folder = host.project / f"packages/{number}/app"
        folder.mkdir(parents=True)
        (folder / ".env").write_text(PRIVATE)

    assert host.sealed("cat packages/*/app/.env").stdout == ""


def test_what_an_env_file_links_to_is_hidden(host):
    (host.project / ".env").symlink_to(host.write("config/production", PRIVATE))
    run = host.shell()

    assert run.ask("cat .env config/production") == ""
    assert not run.can("rm .env")


def test_an_env_file_that_git_has_as_it_is_stays_visible(host, repository):
    for name in ".envrc", "app/.env.test", ".env.edited", ".env":
        host.write(name, f"shared {name}\n")
    host.call("sh", "-c", f"git add . && {COMMIT}")
    host.write(".env.edited", PRIVATE)
    run = host.shell()

    assert run.ask("cat .envrc app/.env.test .env.edited .env").split("\n") == [
        "shared .envrc", "shared app/.env.test"]
    assert run.ask("git diff --name-only").split() == [".env", ".env.edited"]


def test_a_folder_that_cannot_be_searched_is_hidden(host):
    if not host.user:
        pytest.skip("needs a user whom permissions bind")
    host.write("shut/.env", PRIVATE).parent.chmod(0o100)

    result = host.sealed("chmod 700 shut; cat shut/.env", status=1)

    assert not result.stdout


def test_a_link_in_the_project_does_not_lead_out(host):
    private = host.write("~/.ssh/id_ed25519", PRIVATE)
    for name, target in ("file", private), ("folder", private.parent), ("up", "../user"):
        (host.project / name).symlink_to(target)

    result = host.sealed("cat file folder/id_ed25519 up/.ssh/id_ed25519; echo x >file; echo ran")

    assert result.stdout == "ran\n" and private.read_text() == PRIVATE


def test_gits_config_and_hooks_cannot_be_changed_or_replaced(host, repository):
    hook = host.write(".git/hooks/post-merge", TOOL, 0o755)
    config = (repository / "config").read_text()
    run = host.shell()

    assert_cannot_change(run, ".git/config", hook)
    assert_cannot_move(run, ".git", ".git/hooks")
    assert not run.can("git config core.editor other")
    assert not run.can("touch .git/hooks/pre-commit")

    assert run.ask("cat .git/config") == config.strip()
    assert ((repository / "config").read_text(), hook.read_text()) == (config, TOOL)


def test_what_a_hook_links_to_cannot_be_changed(host, repository):
    script = host.write("scripts/pre-commit", TOOL, 0o755)
    (repository / "hooks/pre-commit").symlink_to("../../scripts/pre-commit")
    run = host.shell()

    assert_cannot_change(run, script, ".git/hooks/pre-commit")
    assert_cannot_move(run, "scripts")


def test_what_a_hook_links_to_cannot_be_changed_when_the_hooks_are_a_link_too(host, repository):
    script = host.write("scripts/check", TOOL, 0o755)
    host.call("sh", "-c", "rm -r .git/hooks && mkdir hooks && ln -s ../hooks .git/hooks && "
                          "ln -s ../scripts/check hooks/pre-commit")

    assert_cannot_change(host.shell(), script, "hooks/pre-commit")


@pytest.mark.parametrize("included", ["../team.config", "../first.config", "../team#1.config"],
                         ids=["directly", "through another", "quoted"])
def test_what_gits_config_includes_cannot_be_changed(host, repository, included):
    team = host.write("team#1.config" if "#" in included else "team.config", "[a]\nb = team\n")
    host.write("first.config", "[include]\npath = team.config\n")
    host.call("git", "config", "include.path", included)
    run = host.shell()

    assert run.ask("git config a.b") == "team"
    assert_cannot_change(run, team)


@pytest.mark.parametrize("text", [
    "\ufeff[include]\r\n\tpath = team.config\r\n",
    "[core] [Include] PATH=team.config ; a comment",
    '[includeIf "gitdir:**/[p=\\"]roject/"] path = team.config\n',
    "[include]\npath = team\\\n.config\n",
    "[include]\r\npath = team\\\r\n.config\r\n",
    "[include]\nnote = one \\\n[two]\npath = team.config\n",
    "[include] # not continued \\\nflag\npath = team.config\n",
    '[include]\npath = "tab\\there/../team".config\n',
    "[include]\npath = ~{user.pw_name}{up}{project}/team.config\n",
], ids=["a byte order mark", "one line", "signs in a condition", "continued", "continued with CRLF",
        "a header in a value", "a comment", "an escape", "another's home"])
def test_an_include_is_guarded_however_git_lets_it_be_spelt(host, repository, text):
    team = host.write("team.config", "[a]\nb = team\n")
    host.write("tab\there/file")
    user = next(each for each in pwd.getpwall() if each.pw_dir.startswith(("/usr/", "/bin")))
    host.write("first.config", text.format(user=user, up="/.." * 4, project=host.project))
    host.call("git", "config", "include.path", "../first.config")
    assert host.call("git", "config", "a.b").stdout == "team\n"

    assert_cannot_change(host.shell(), team)


@pytest.mark.parametrize("way", ["includes", "links to"])
@pytest.mark.parametrize("name", [".gitconfig", ".config/git/config"])
def test_a_project_file_that_the_users_own_git_config_reads_cannot_be_changed(host, name, way):
    team = host.write("team.config", "[a]\nb = team\n")
    own = host.user_home / name
    own.parent.mkdir(parents=True, exist_ok=True)
    own.unlink(missing_ok=True)
    if way == "includes":
        own.write_text(f"[include]\npath = {team}\n")
    else:
        own.symlink_to(team)
    assert host.call("git", "config", "a.b").stdout == "team\n"

    assert_cannot_change(host.shell(), team)


@pytest.mark.parametrize("link, target, missing", [(".gitconfig", "gitconfig", "gitconfig"),
                                                   (".config", ".", "git")])
def test_the_users_own_git_config_cannot_be_supplied_through_a_link(host, link, target, missing):
    (host.user_home / link).unlink(missing_ok=True)
    (host.user_home / link).symlink_to(host.project / target)

    result = host.sealed(f"touch {missing}", status=125)

    assert f"{missing} has appeared" in result.stderr and not (host.project / missing).exists()


def test_what_only_resembles_an_include_stays_writable(host, repository):
    host.write("notes")
    host.write("first.config", "[include]\n# path = notes\nxpath = notes\n"
                               "[a]\nb = \\\n[include]\npath = notes\n")
    host.call("git", "config", "include.path", "../first.config")

    host.sealed("echo more >>notes")


def test_what_a_worktrees_own_config_includes_cannot_be_changed(host, repository):
    team = host.write("team.config", "[a]\nb = team\n")
    host.call("git", "config", "extensions.worktreeConfig", "true")
    host.call("git", "config", "--worktree", "include.path", "../team.config")
    run = host.shell()

    assert run.ask("git config a.b") == "team"
    assert_cannot_change(run, team)


@pytest.mark.parametrize("files, padding", [(100, ""), (1, "#" * (1 << 20))], ids=["many", "large"])
def test_git_includes_that_cannot_all_be_guarded_refuse_the_run(host, repository, files, padding):
    for number in range(files):
        host.write(f"{number}.config", f"{padding}\n[include]\npath = more.config\n")
    with (repository / "config").open("a") as config:
        config.writelines(f"[include]\npath = ../{number}.config\n" for number in range(files))

    assert_refused(host, said="cannot guard what")


def test_an_include_of_gits_config_that_is_absent_cannot_be_supplied(host, repository):
    host.call("git", "config", "include.path", "../local.config")

    result = host.sealed("echo ran; git config --file local.config a.b inside", status=None)

    assert result.stdout == "ran\n"
    assert host.call("git", "config", "a.b", status=1).stdout == ""


@pytest.mark.parametrize("link, target", [
    (".git/hooks/pre-commit", "../../absent"), (".git/hooks", "../absent"),
    (".git/config.worktree", "../absent"), ("local.config", "absent/config")])
def test_what_a_dangling_link_of_gits_leads_to_cannot_be_supplied(host, repository, link, target):
    host.call("git", "config", "include.path", "../local.config")
    host.call("sh", "-c", f"rm -rf {link} && ln -s {target} {link}")
    run = host.shell()

    assert_cannot_move(run, link)
    run.type("mkdir absent\n")

    assert "absent has appeared" in run.finish(125)
    assert not (host.project / "absent").exists()


def test_an_include_in_a_folder_that_cannot_be_searched_cannot_be_supplied(host, repository):
    if not host.user:
        pytest.skip("needs a user whom permissions bind")
    host.call("git", "config", "include.path", "../node_modules/shut/local.config")
    host.write("node_modules/shut/file").parent.chmod(0)

    host.sealed("chmod 700 node_modules/shut; ! touch node_modules/shut/local.config")


def test_everyday_git_works_beside_the_guards(host, repository):
    host.write("~/.gitconfig", "[user]\nname = A\nemail = a@example.test\n")
    host.write("src/.env", PRIVATE)

    host.sealed("git checkout -qb work && echo one >file && git add file && git commit -qm second "
                "&& git mv file src/file && git commit -qm third && echo two >src/file && "
                "git stash -q && git gc -q")

    assert host.call("git", "show", "work:src/file").stdout == "one\n"


def test_hooks_cannot_be_added_where_there_were_none(host, repository):
    host.call("rm", "-r", ".git/hooks")

    host.sealed("! (mkdir -p .git/hooks && touch .git/hooks/pre-commit)")

    assert not (repository / "hooks/pre-commit").exists()


def test_nested_repositories_and_submodules_are_guarded(host, repository):
    host.call("sh", "-c", f"git init -q vendor/nested && (cd vendor/nested && {COMMIT}) && git "
              "-c protocol.file.allow=always submodule -q add ./vendor/nested libs/module")
    run = host.shell()

    for inner in "vendor/nested/.git", ".git/modules/libs/module":
        assert_cannot_change(run, f"{inner}/config")
        assert not run.can(f"touch {inner}/hooks/pre-commit")
    assert_cannot_change(run, "libs/module/.git")
    assert_cannot_move(run, "vendor", "vendor/nested", "libs/module", ".git/modules")


def test_a_bare_repository_in_the_project_is_guarded_and_its_worktree_works(host, repository):
    host.call("sh", "-c", "git clone -q --bare . store/app.git && "
                          "git -C store/app.git worktree add -q ../../linked")
    run = host.shell()

    run.ask(f"cd linked && {COMMIT} && git push -q ../store/app.git HEAD:refs/heads/pushed")

    assert_cannot_change(run, "store/app.git/config")
    assert not run.can("touch store/app.git/hooks/pre-commit")
    assert_cannot_move(run, "store", "store/app.git")


def test_a_repository_that_a_dot_git_with_crlf_names_is_guarded(host):
    needs("git")
    host.call("sh", "-c", "mkdir node_modules && git init -q --separate-git-dir node_modules/git")
    host.write(".git", "gitdir: node_modules/git\r\n")
    host.call("git", "status")

    assert_cannot_change(host.shell(), "node_modules/git/config")


@pytest.mark.parametrize("folder", [".git", ".git/worktrees/linked"])
def test_a_new_config_worktree_is_moved_aside_and_ends_the_run(host, repository, folder):
    host.call("git", "worktree", "add", "-q", host.folder / "linked")

    result = host.sealed(f"touch {folder}/config.worktree; exec sleep 600", status=125)

    assert "config.worktree has appeared" in result.stderr
    assert not (host.project / folder / "config.worktree").exists()


@pytest.mark.parametrize("top", ["user/src", "elsewhere"], ids=["in the home", "in /tmp"])
def test_the_folders_above_the_project_cannot_be_moved(host, top):
    needs("git")
    project = host.write(host.folder / top / "team/app/.env", PRIVATE).parent
    host.call("git", "init", "-q", project)
    run = host.shell(cwd=project)

    assert_cannot_move(run, project, *project.parents[:3])

    run.type("echo ../other >.git/commondir\n")
    assert "commondir has appeared" in run.finish(125)
    assert not (project / ".git/commondir").exists()


@pytest.mark.parametrize("then", ["exit", "exec sleep 600"])
def test_a_commondir_is_moved_aside_and_ends_the_run(host, repository, then):
    result = host.sealed(f"echo ../other >.git/commondir; {then}", status=125)

    assert "commondir has appeared" in result.stderr and not (repository / "commondir").exists()
    assert [each.read_text() for each in repository.glob("commondir.*")] == ["../other\n"]


@pytest.mark.parametrize("place", ["subdirectory", "worktree"])
def test_git_works_away_from_the_repository_with_write(host, repository, place):
    folder = host.write("sub/file").parent if place == "subdirectory" else host.folder / "linked"
    if place == "worktree":
        host.call("git", "worktree", "add", "-q", folder)
    host.sealed("! git status", cwd=folder)
    run = host.shell("--write", host.project, cwd=folder)

    run.ask(COMMIT)

    assert_cannot_change(run, repository / "config")


def test_a_repository_named_alone_by_write_keeps_its_guards(host, repository):
    host.call("git", "worktree", "add", "-q", host.folder / "linked")
    run = host.shell("--write", repository, cwd=host.folder / "linked")

    run.ask(COMMIT)

    assert_cannot_change(run, repository / "config")
    assert not run.can(f"touch {repository}/hooks/pre-commit")


@pytest.mark.parametrize("named_by", ["option", "variable", "the home's policy"])
def test_the_policy_and_its_includes_cannot_be_changed_or_replaced(host, named_by):
    policy = host.write("rules/egress.yaml", "include: [../current/team.yaml]\n")
    included = host.write("teams/v1/team.yaml", "allow: [api.test]\n")
    (host.project / "current").symlink_to("teams/v1")
    if named_by == "the home's policy":
        host.write_policy({"include": [str(policy)]})

    run = host.shell(*["--policy", "rules/egress.yaml"] if named_by == "option" else [],
                     env={"ECLUSA_POLICY": str(policy)} if named_by == "variable" else {})

    assert run.ask(f"cat {included}") == "allow: [api.test]"
    assert_cannot_change(run, policy, included)
    assert_cannot_move(run, "rules", "teams", "teams/v1", "current")
    assert not run.can("ln -sfn rules current")
    run.ask("touch rules/other && mv rules/other teams/v1 && rm teams/v1/other")


def test_the_policy_that_a_later_run_would_use_is_guarded_too(host):
    usual = host.write("usual.yaml", "allow: []\n")
    host.write_policy({"include": [str(usual)]})

    assert_cannot_change(host.shell("--policy", host.write("this.yaml", "allow: []\n")), usual)


@pytest.mark.parametrize("way", ["policy include", "reload"])
def test_a_run_refuses_a_new_include_that_its_command_can_change(host, origin, way):
    host.write_policy([])
    team = host.write("team.yaml", json.dumps({"allow": [origin.rule()]}))
    run = host.shell()

    if way == "reload":
        host.write_policy({"include": [str(team)]})
    result = host.run(*way.split(), *[team] * (way != "reload"), status=None)

    assert result.returncode != 0 and f"can change {team}" in result.stdout + result.stderr
    assert not run.can(f"curl -sf {origin.url}/")


def test_a_run_takes_a_new_include_that_is_out_of_its_reach(host, origin):
    team = host.write("~/team.yaml", json.dumps({"allow": [origin.rule()]}))
    run = host.shell()

    host.run("policy", "include", team)

    assert run.ask(f"curl -sS {origin.url}/") == "ok"


def test_a_lock_that_the_command_holds_does_not_hold_up_an_edit(host, origin):
    policy = host.write("egress.yaml", json.dumps({"allow": [origin.rule()]}))
    run = host.begin([needs("flock"), ".", "flock", policy, "sh"], "--policy", policy)
    run.ask(f"curl -sf {origin.url}/")

    host.run("policy", "deny", origin.name, "--policy", policy)

    assert "denied_by_rule" in run.ask(f"curl -sS {origin.url}/")


@pytest.mark.parametrize("name", ["~/notes", "egress.yaml"])
def test_a_file_on_stdin_cannot_be_changed(host, name):
    policy, given = host.write("egress.yaml", "allow: []\n"), host.write(name, "allow: []\n")
    script = "cat; ! (echo changed >>/dev/stdin) && ! chmod 666 /dev/stdin"

    result = host.call("sh", "-c", f'exec "$@" <{given}', "sh", *host.sealing("--policy", policy),
                       "sh", "-c", script)

    assert result.stdout == given.read_text() == "allow: []\n"


def test_no_option_makes_the_policy_the_roots_or_eclusa_writable(host, authority):
    policy = host.write("rules/egress.yaml", "allow: []\n")
    roots = host.write("rules/roots.pem", authority.path.read_text())
    flags = ["--policy", policy, "--upstream-ca", roots]

    run = host.shell(*flags, "--write", "rules", "--write", host.program.parent)

    assert_cannot_change(run, policy, roots, host.program)
    for path in policy, roots:
        assert_refused(host, *flags, "--write", path, said="cannot be made writable")


def test_no_option_makes_a_geo_database_writable(host):
    database = host.write("rules/geo.mmdb")
    database.write_bytes(mmdb.build({"11.0.0.0/8": mmdb.geolite_country("DE")}))

    run = host.shell("--geo-db", database, "--write", "rules")

    assert_cannot_change(run, database)
    assert_refused(host, "--geo-db", database, "--write", database, said="cannot be made writable")


@pytest.mark.parametrize("place", ["under --write", "in the project"])
def test_eclusas_files_are_hidden_wherever_they_are(host, place):
    flags = ["--write", host.user_home / ".local", "--read", host.user_home / ".config"]
    if place == "in the project":
        flags, host.home, host.key_file = [], host.project / "a/state", host.project / "b/key"
        host.environment.update(ECLUSA_HOME=str(host.home), ECLUSA_KEY_FILE=str(host.key_file))
    host.set_secret("acme", KEY, "--host", "api.test")
    run = host.shell(*flags)

    assert run.ask(f"ls -A {host.home}; cat {host.key_file}") == ""
    assert not run.can(f"touch {host.home}/policy.yaml")
    assert_cannot_move(run, host.home, host.home.parent, host.key_file)


def test_eclusas_own_commands_inside_reach_neither_the_keys_nor_the_rules(host, origin):
    host.set_secret("acme", KEY, "--host", "api.test")
    host.write_policy([])
    before = host.policy_file.read_text()
    run = host.shell()

    run.can(f"eclusa policy allow {origin.authority} --address {origin.address}; eclusa reload")

    assert "acme" not in run.ask("eclusa secret ls || true")
    assert not run.can(f"curl -sf {origin.url}/") and host.policy_file.read_text() == before


def test_a_file_that_the_host_replaces_is_guarded_again(host, repository):
    env = host.write(".env", "old")
    run = host.shell()

    host.write("draft", PRIVATE).rename(env)
    host.call("git", "config", "core.editor", "mine")

    wait_for(lambda: run.can("test ! -s .env && test ! -w .git/config"), "the guards")
    assert run.ask("git config core.editor") == "mine"
    assert_cannot_change(run, ".git/config", ".env")


def test_eclusas_own_edit_leaves_no_gap_in_the_policys_guard(host):
    policy = host.write("egress.yaml", "allow: []\n")
    run = host.begin(python(
        "import os, select\nprint('watching', flush=True)\n"
        "while not select.select([0], [], [], 0.001)[0]:\n"
        "    assert not os.access('egress.yaml', os.W_OK)\n"
        "assert 'api.test' in open('egress.yaml').read()"), "--policy", policy)
    run.expect("watching")

    host.run("policy", "allow", "api.test", "--policy", policy)

    run.finish()


# --read, --write and --hide


def test_read_and_write_show_what_they_name_and_no_more(host):
    for name in "docs/page", "docs/.env", "cache/.env", "notes", "log", "unnamed":
        host.write(f"~/{name}", name)
    run = host.shell("--read", "../user/docs", "--read", host.user_home / "notes",
                     "--write", host.user_home / "cache", "--write", host.user_home / "log")

    assert run.ask("cd; ls; cat docs/page docs/.env cache/.env notes").split() == [
        "cache", "docs", "log", "notes", "docs/pagenotes"]
    assert not run.can("touch ~/docs/new") and not run.can("echo >>~/notes")
    run.ask("echo new >~/cache/new; echo ged >>~/log")

    assert (host.user_home / "cache/new").read_text() == "new\n"
    assert (host.user_home / "log").read_text() == "logged\n"


def test_read_locks_a_part_of_the_project_and_write_opens_a_part_of_that(host):
    host.write("a/locked/open/file")
    locked = host.write("a/locked/file")
    run = host.shell("--read", "a/locked", "--write", "a/locked/open")

    assert_cannot_change(run, locked)
    assert_cannot_move(run, "a", "a/locked")
    run.ask("touch a/locked/open/new a/new")


def test_hide_shows_a_file_or_a_folder_as_empty_whatever_else_is_asked(host):
    for name in ".npmrc", "data/inner/file":
        host.write(name, PRIVATE)
    run = host.shell("--hide", ".npmrc", "--hide", "data", "--read", "data/inner",
                     "--write", ".npmrc")

    assert run.ask("cat .npmrc; ls -A data") == ""
    assert_cannot_change(run, ".npmrc")
    assert_cannot_move(run, "data")


def test_hiding_what_is_already_hidden_leaves_it_hidden(host):
    for name in ".env", "file", "data/.env", "data/inner/file":
        host.write(name, PRIVATE)
    paths = [".env", "file", "file", "data", "data/inner", "data"]

    result = host.sealed(f"grep -r {PRIVATE}", *(f"--hide={path}" for path in paths), status=1)

    assert result.stderr == ""


def test_hide_takes_away_what_would_be_shown_under_it(host):
    for name in "~/.cargo/bin/tool", "~/data/inner/file", "~/.nvm/kept":
        host.write(name, PRIVATE)

    result = host.sealed("cd; find -type f", "--hide", "../user/.cargo",
                         "--read", "../user/data/inner", "--hide", "../user/data")

    assert result.stdout == "./.nvm/kept\n"


def test_naming_exactly_a_guarded_file_lifts_its_guard(host, repository):
    for name in ".env", ".env.local", ".env.other":
        host.write(name, name)
    run = host.shell("--read", ".env", "--write", ".env.local", "--write", ".git/hooks")

    assert run.ask("cat .env .env.other") == ".env"
    run.ask("echo >>.env.local && touch .git/hooks/pre-commit")

    assert_cannot_change(run, ".env", ".git/config")
    assert (repository / "hooks/pre-commit").exists()


def test_write_on_gits_config_lets_git_change_it(host, repository):
    host.sealed("git config core.editor mine", "--write", ".git/config")

    assert host.call("git", "config", "core.editor").stdout == "mine\n"


@pytest.mark.parametrize("option", ["--read", "--write"])
def test_an_option_through_a_link_that_a_command_could_have_made_is_refused(host, option):
    private = host.write("~/.ssh/keys/id_ed25519", PRIVATE)
    cache = host.write(host.folder / "cache/file").parent
    host.sealed(f"ln -s {private.parents[1]} docs; ln -s {private} {cache}/link", "--write", cache)

    assert_refused(host, option, "docs", said="symbolic link")
    assert_refused(host, option, "docs/keys", said="symbolic link")
    assert_refused(host, option, cache / "link", "--write", cache, said="symbolic link")


def test_an_option_through_the_users_own_link_works_by_that_name(host):
    (host.user_home / "docs").symlink_to(host.write(host.folder / "disk/page", "text").parent)

    assert host.sealed("cat ~/docs/page", "--read", host.user_home / "docs").stdout == "text"


@pytest.mark.parametrize("option, path, said", [
    ("--read", "../user", "your home"), ("--write", "/", "your home"),
    ("--read", "/proc", "processes"), ("--read", "../user/.local/state/eclusa", "eclusa's own"),
    ("--read", "../user/.config/eclusa/master.key", "eclusa's own"),
    ("--read", "absent", "absent"), ("--hide", "absent", "absent"), ("--hide", ".", "hidden"),
    ("--hide", "..", "hidden"), ("--write", "/dev/zero", "devices"),
    ("--hide", "/proc/cpuinfo", "the sandbox's own")])
def test_an_option_that_cannot_be_honoured_runs_nothing(host, option, path, said):
    assert_refused(host, option, path, said=said)


# Variables


def test_it_inherits_ordinary_variables_and_gets_placeholders(host):
    host.set_secret("acme", KEY, "--host", "api.test", "--env", "ACME_KEY")
    ordinary = {"EDITOR": "vi", "EMPTY": "", "KEYBOARD": "pt", "LINES_OF": "a=b\nç",
                "GIT_AUTHOR_NAME": "A", "SITE": "https://example.test/a@b"}

    inside = variables_in(host, env={**ordinary, "ACME_KEY": KEY})

    assert ordinary.items() <= inside.items()
    assert inside["ACME_KEY"] == host.json("env")["ACME_KEY"] != KEY


def test_a_variable_that_is_not_utf8_arrives_unchanged(host):
    assert variables_in(host, env={"LATIN": "caf\udce9"})["LATIN"] == "caf\udce9"


def test_credentials_and_what_leads_to_the_host_are_withheld(host):
    host.set_secret("acme", KEY, "--host", "api.test")
    withheld = {"INNOCENT": f"with {KEY} in it", "AWS_SECRET_ACCESS_KEY": "withheld-1",
                "NPM_TOKEN": "withheld-2", "PGPASSWORD": "withheld-3", "CI": "ghp_" + "A1" * 18,
                "DATABASE_URL": "postgres://app:withheld@db.test/app",
                "SSH_AUTH_SOCK": f"{host.folder}/agent", "DOCKER_HOST": f"unix://{host.folder}/d",
                "DBUS_SESSION_BUS_ADDRESS": f"unix:path={host.folder}/bus",
                "https_proxy": "http://proxy.test:3128"}
    run = host.shell(env=withheld)

    names = run.ask("env | cut -d= -f1").split()
    everywhere = run.ask("cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline || true")

    assert not set(withheld) & set(names)
    assert "HOME=" in everywhere
    assert not [value for value in withheld.values() if value in everywhere]


def test_env_passes_in_or_sets_a_variable(host):
    inside = variables_in(host, "--env", "MY_TOKEN", "--env", "MODE=a=b", "--env", "UNSET",
                          env={"MY_TOKEN": "mine", "MODE": "old"})

    assert (inside["MY_TOKEN"], inside["MODE"], inside.get("UNSET")) == ("mine", "a=b", None)


@pytest.mark.parametrize("word", ["COPY", f"COPY={KEY}"])
def test_env_cannot_pass_in_a_stored_secret(host, word):
    host.set_secret("acme", KEY, "--host", "api.test")

    result = host.sealed("echo ran", "--env", word, env={"COPY": KEY}, status=125)

    assert "stored secret" in result.stderr and KEY not in result.stderr and not result.stdout


@pytest.mark.parametrize("part", ["SecretAccessKey", "SessionToken"])
def test_no_secret_part_of_stored_aws_keys_goes_in(host, part):
    keys = {"AccessKeyId": "storage-user", "SecretAccessKey": KEY, "SessionToken": "session-7f3a"}
    host.set_secret("aws", json.dumps(keys))
    env = {"COPY": keys[part], "OWNER": keys["AccessKeyId"]}

    assert set(variables_in(host, env=env)) & set(env) == {"OWNER"}
    assert_refused(host, "--env", "COPY", env=env, said="stored secret")


# --explain


def test_explain_gives_files_variables_and_rules_with_reasons_and_owners(host):
    host.set_secret("acme", KEY, "--host", "api.test", "--env", "ACME_KEY")
    host.write_policy({"allow": [{"hosts": ["api.test"], "reason": "Reads issues",
                                  "owner": "platform"}], "limits": {"requests": "600/min"}})
    host.write(".env")

    text = host.run("run", "--explain", "--host-port", "11434", "--", "touch", "ran",
                    env={"COPY": KEY}).stdout

    lines = {" ".join(line.split()) for line in text.split("\n")}
    assert {f"writable {host.project} (the working directory)",
            f"hidden {host.project}/.env (it may hold credentials)", "read-only /usr (the system)",
            "placeholder ACME_KEY (for the secret acme)", "hosts localhost:11434",
            "withheld COPY (it holds a stored secret)", "reason Reads issues",
            "owner platform"} <= lines
    assert "600/min" in text and KEY not in text and not (host.project / "ran").exists()


def test_explain_says_what_a_run_then_finds(host, repository):
    for name in ".env", "data/file", "~/docs/page", "~/cache/file", "~/.nvm/.npmrc":
        host.write(name, PRIVATE)
    flags = ["--hide", "data", "--read", "../user/docs", "--write", "../user/cache"]
    checks = {"writable": "test -w {0}", "private": "test -d {0}", "provided": "test -s {0}",
              "read-only": "test -e {0} && test ! -w {0}", "banned": "test ! -e {0}",
              "hidden": 'if test -d {0}; then test -z "$(ls -A {0})"; else test ! -s {0}; fi'}

    files = explain(host, *flags)["files"]

    assert {each["access"] for each in files} == set(checks)
    run = host.shell(*flags)
    for each in files:
        assert each["reason"] and run.can(checks[each["access"]].format(each["path"])), each


def test_explain_shows_the_profiles_rules(host):
    host.write_policy({"allow": ["common.test"], "profiles": {"release": {"allow": ["own.test"]}}})

    assert "own.test" not in json.dumps(explain(host)["rules"])
    assert [rule["hosts"] for rule in explain(host, "--profile", "release")["rules"]] == [
        ["common.test"], ["own.test"]]


def test_explain_makes_no_file_and_prints_no_control_codes(host):
    host.write("\x1b[2J/.env")

    text = host.run("run", "--explain").stdout

    assert "[2J/.env" in text and "\x1b" not in text
    assert not os.listdir(host.user_home)
