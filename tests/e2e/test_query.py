"""Secrets that go in the query."""
import json

KEY, SPELT = "real+key/5f1c&9a7e", "real%2Bkey%2F5f1c%269a7e"


def store(eclusa, name, key=KEY):
    eclusa.set_secret(name, key, "--host", "api.test", "--query", "api_key", "--env", name.upper())


def test_a_secret_goes_in_its_query_key_and_in_no_record(eclusa, origin, serve):
    store(eclusa, "acme")
    proxy = serve([origin.rule(secret="acme")])

    for sent, arrives in [
        ("/x", f"/x?api_key={SPELT}"),
        (f"/x?a=%2f&api_key={proxy.variables['ACME']}&b", f"/x?a=%2f&api_key={SPELT}&b"),
        ("/y?api%5Fkey=theirs&a=1", f"/y?a=1&api_key={SPELT}"),
    ]:
        assert proxy.get(origin.url + sent).status == 200
        assert origin.requests[-1].target == arrives
    assert eclusa.record(path="/y")["secret"] == "acme"
    assert "5f1c&" not in json.dumps(eclusa.audit()) + proxy.log
    assert SPELT not in json.dumps(eclusa.audit()) + proxy.log
    assert eclusa.json("secret", "ls")[0]["forms"] == {"api.test": {"query": "api_key"}}


def test_two_secrets_for_one_key_need_a_placeholder(eclusa, origin, serve):
    store(eclusa, "one")
    store(eclusa, "two", "second-key")
    proxy = serve([origin.rule(secret="one"), origin.rule(secret="two")])

    reply = proxy.get(origin.url)

    assert reply.refusal == (403, "secret_ambiguous") and b"5f1c" not in reply.body
    assert proxy.get(f"{origin.url}/?api_key={proxy.variables['TWO']}").status == 200
    assert [request.target for request in origin.requests] == ["/?api_key=second-key"]
