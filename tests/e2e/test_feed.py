"""The admin socket's feed of recent records, which `eclusa top` reads."""
from harness.sandbox import Admin


def test_the_feed_gives_each_record_once_and_refuses_a_wrong_place(serve):
    proxy = serve([])
    admin = Admin(proxy)
    proxy.get("https://one.test/")
    proxy.eclusa.record(host="one.test")
    first = admin.call("GET", "/v1/feed")[1]
    proxy.get("https://two.test/")
    proxy.eclusa.record(host="two.test")

    second = admin.call("GET", f"/v1/feed?after={first['last']}")[1]

    assert [[each["host"] for each in page["records"]] for page in (first, second)] == [
        ["one.test"], ["two.test"]]
    assert not second["missed"]
    assert [admin.call("GET", route)[0] for route in (
        "/v1/feed?after=99", "/v1/feed?after=x", "/v1/usage?after=nobody", "/v1/feed?x=1")] == [
            404, 404, 404, 400]


def test_the_feed_is_bounded_and_says_what_it_has_dropped(serve, plain):
    proxy = serve([plain.rule()])
    for number in range(30):
        proxy.get(f"{plain.url}/{number}/{'x' * 10000}")
    proxy.eclusa.record(path=f"/29/{'x' * 10000}")

    feed = Admin(proxy).call("GET", "/v1/feed?after=0")[1]

    assert feed["missed"] and 0 < len(feed["records"]) <= 13
    assert feed["records"][-1]["path"].startswith("/29/")
