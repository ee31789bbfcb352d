"""`secret import`, and the services that it knows."""
import pytest

KEY = "real#key=5f1c9a7e"


def outcome(eclusa, *arguments, **options):
    return {each["variable"]: each["action"]
            for each in eclusa.json("secret", "import", *arguments, **options)}


def test_a_value_is_read_however_the_file_spells_it(eclusa, origin, serve):
    eclusa.set_secret("acme", "old", "--host", "api.test", "--env", "ACME")
    proxy = serve([origin.rule(secret="acme")])

    for number, text in enumerate([
        "ACME={}", "\ufeffACME={}\r\nB=\r\n", "# it's\n\n  export ACME = '{}' # note\n",
        'ACME=old\nPASSED_ON\nACME="{}"\nPEM="a\nACME=no\\"\n"\n', "A=$B\rACME={}\t# note\r",
    ]):
        eclusa.run("secret", "import", "-", "--force", input=text.format(f"{KEY}{number}"))
        proxy.get(origin.url)

        assert origin.requests[-1].get("Authorization") == f"Bearer {KEY}{number}"


def test_the_environment_gives_the_known_services_keys(eclusa):
    names = ["GITHUB_TOKEN", "TWINE_PASSWORD", "CARGO_REGISTRY_TOKEN", "SLACK_BOT_TOKEN", "CR_PAT",
             "SENTRY_AUTH_TOKEN", "AWS_SECRET_ACCESS_KEY", "AZURE_OPENAI_API_KEY", "ACME_TOKEN",
             "DOCKERHUB_TOKEN"]
    env = {**eclusa.environment, **dict.fromkeys(names, KEY), "AWS_ACCESS_KEY_ID": "AKIAREAL"}

    result = eclusa.run("secret", "import", env=env)

    assert {each["name"] for each in eclusa.json("secret", "ls")} == {
        "github", "pypi", "crates", "slack", "ghcr", "sentry", "aws"}
    assert "skipped ACME_TOKEN" in result.stdout and "--basic USER" in result.stdout
    assert KEY not in result.stdout + result.stderr
    assert set(outcome(eclusa, env=env, status=1).values()) == {"skipped"}


def test_a_dry_run_makes_nothing(eclusa):
    text = f"GH_TOKEN={KEY}\nHF_TOKEN=$(cat key)\nOPENAI_API_KEY=\n"

    assert outcome(eclusa, "-", "--dry-run", input=text) == {
        "GH_TOKEN": "would store", "HF_TOKEN": "skipped"}
    assert not eclusa.home.exists()


@pytest.mark.parametrize("text, cause", [
    (f'\r\n\r\nHF_TOKEN="{KEY}', "line 3: its quote"), (f"A=1\nthe key: {KEY}", "line 2"),
    ("A\0=\0", "UTF-8"),
])
def test_a_file_that_cannot_be_read_is_refused_without_being_quoted(eclusa, text, cause):
    message = eclusa.run("secret", "import", "-", input=text, status=2).stderr

    assert cause in message and KEY not in message
