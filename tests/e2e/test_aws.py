"""botocore signs with placeholders, and the origin checks what arrives with botocore's signer."""
import contextlib
import hashlib
import json
import re
import sys

import pytest
from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from harness.sandbox import Guest
from harness.source import replace_text, source_of, vault_fixture  # noqa: F401
from harness.wait import wait_for

ID, KEY, TOKEN = "ASIAREALREALREAL0001", "real/secret+key0123456789", "real+session/token=="
KEYS = {"Version": 1, "AccessKeyId": ID, "SecretAccessKey": KEY, "SessionToken": TOKEN}
MIB = 1 << 20
PRESIGNED = ("/b/k?versionId=7&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Date=20260101T000000Z"
             "&X-Amz-Credential=AKIATHEIRS%2F20260101%2Feu-west-1%2Fs3%2Faws4_request"
             "&X-Amz-Expires=60&X-Amz-SignedHeaders=host&X-Amz-Signature=00")
CLIENTS = """
import io, sys, botocore.session
from botocore.config import Config
def client(service, **s3):
    return botocore.session.get_session().create_client(
        service, "eu-west-1", endpoint_url=sys.argv[1],
        config=Config(s3={"addressing_style": "path", **s3}, retries={"total_max_attempts": 1}))
s3 = client("s3")
s3.put_object(Bucket="bucket", Key="a b//é+%.txt", Body=io.BytesIO(bytes(20 << 20)),
              Metadata={"note": "two   spaces"})
s3.get_object(Bucket="bucket", Key="k", VersionId="a b+/=~", ResponseContentType="text/x")
client("dynamodb").list_tables()
client("lambda").invoke(FunctionName="arn:aws:lambda:eu-west-1:123456789012:function:f",
                        Payload=bytes(3 << 20))
"""


def verify(wire, request):
    """Answers 200 only to a request that is signed with the real keys."""
    if request.get("Expect"):
        wire.send(b"HTTP/1.1 100 Continue\r\n\r\n")
    wire.read_body(request)
    found = re.fullmatch(rf"AWS4-HMAC-SHA256 Credential={ID}/\d+/(.+)/(.+)/aws4_request, "
                         r"SignedHeaders=(.+), Signature=(.+)", request.get("Authorization") or "")
    if not found:
        return wire.reply(b"", "401 Unsigned")
    region, service, names, signature = found.groups()
    copy = AWSRequest(request.method, f"https://{request.get('Host')}{request.target}",
                      data=bytes(request.body))
    for name, value in request.headers:
        if name.lower() in names.split(";") or name.lower().startswith("x-amz-"):
            copy.headers[name] = value
    copy.context["timestamp"] = request.get("X-Amz-Date")
    signer = (S3SigV4Auth if service == "s3" else SigV4Auth)(Credentials(ID, KEY), service, region)
    statement = signer.string_to_sign(copy, signer.canonical_request(copy))
    good = signer.signature(statement, copy) == signature
    good &= request.get("X-Amz-Security-Token") == TOKEN
    wire.reply(b"", "200 OK" if good else "403 Forged")


def store(eclusa, value=json.dumps(KEYS), status=0):
    return eclusa.run("secret", "set", "aws", "--host", "api.test", input=value, status=status)


def signed(proxy, service, algorithm="AWS4-HMAC-SHA256", **more):
    key = proxy.variables["AWS_ACCESS_KEY_ID"]
    return {"Authorization": f"{algorithm} Credential={key}/20260101/eu-west-1/{service}/"
                             "aws4_request, SignedHeaders=host, Signature=00", **more}


@pytest.fixture
def origin(make_origin):
    return make_origin(verify)


@pytest.fixture
def proxy(eclusa, origin, serve):
    store(eclusa)
    return serve([origin.rule(secret="aws")])


def test_botocore_signs_with_placeholders_and_the_origin_gets_the_real_signature(
        eclusa, origin, proxy):
    proxy.tool(sys.executable, "-c", CLIENTS, origin.url, env={"AWS_EC2_METADATA_DISABLED": "true"})

    assert len(origin.requests) == 4
    assert re.fullmatch("AKIA[A-Z0-9]{16}", proxy.variables["AWS_ACCESS_KEY_ID"])
    assert len(proxy.variables["AWS_SECRET_ACCESS_KEY"]) == 40
    assert eclusa.record(method="POST")["secret"] == "aws"
    written = proxy.log + json.dumps([eclusa.audit(), proxy.variables])
    assert not any(part in written for part in (ID, KEY, TOKEN))


def test_a_request_that_was_held_is_signed_with_its_body_once_it_is_approved(eclusa, origin, serve):
    store(eclusa)
    proxy = serve({"ask": [origin.rule(secret="aws")]})
    fields = signed(proxy, "sqs", **{"Content-Length": 5, "Expect": "100-continue"})
    with Guest.of(proxy, "default").begin(origin, "POST", "/?a=1", fields) as wire:
        shown, = wait_for(lambda: eclusa.json("approval", "ls")["approvals"])
        assert (shown["secret"], shown["body_bytes"]) == ("aws", 5) and not origin.connections

        eclusa.run("approval", "allow", shown["id"])

        assert wire.read_head().status == 100
        wire.send("hello")
        assert wire.read_message().status == 200
    assert origin.requests[0].body == b"hello"


def test_the_keys_in_each_of_their_usual_spellings_sign(eclusa, origin, proxy):
    for value in [
        json.dumps({"Credentials": KEYS}, indent=4).replace("/", "\\/"),
        f"{ID}:{KEY}:{TOKEN}\n",
        f"[default]\r\naws_access_key_id = {ID}\r\naws_secret_access_key = {KEY}\r\n"
        f"aws_session_token = {TOKEN}\r\n",
        f"export AWS_ACCESS_KEY_ID={ID}\n$Env:AWS_SECRET_ACCESS_KEY=\"{KEY}\"\n"
        f"set AWS_SESSION_TOKEN='{TOKEN}'\n",
        f"\ufeffAccess key ID,Secret access key,Session token\r\n{ID},{KEY},{TOKEN}\r\n",
    ]:
        store(eclusa, value)

        reply = proxy.get(origin.url + "//a/./b%20c/?b=2&a-b&a=1", signed(proxy, "sqs"))
        assert reply.status == 200


@pytest.mark.parametrize("value, cause", [
    (KEY, "ID:SECRET"), ('{"AccessKeyId": ', "ID:SECRET"), (f"{ID}:{KEY}", "session token"),
    (json.dumps({**KEYS, "SessionToken": "a\r\nb"}), "SessionToken holds"),
    (f"[a]\naws_access_key_id={ID}\n[b]\naws_access_key_id={ID}\n", "one profile"),
])
def test_what_is_not_one_set_of_keys_is_not_stored(eclusa, value, cause):
    message = store(eclusa, value, status=2).stderr

    assert cause in message and KEY not in message


def test_a_held_body_is_invited_and_may_come_in_chunks(origin, proxy):
    with proxy.inside(origin) as wire:
        for _ in range(2):
            wire.send_head("POST / HTTP/1.1", signed(proxy, "sqs", **{
                "Host": origin.authority, "Expect": "100-continue",
                "Transfer-Encoding": "chunked"}))
            assert wire.read_head().status == 100
            wire.send(b"2\r\nab\r\n1\r\nc\r\n0\r\n\r\n")
            assert wire.read_message().status == 200


def test_a_body_is_held_over_http2_too(eclusa, origin, proxy):
    (eclusa.folder / "body").write_bytes(bytes(2 * MIB))
    header = "Authorization: " + signed(proxy, "sqs")["Authorization"]

    result = proxy.tool("curl", "-s", "--http2", "-H", header, "--data-binary", "@body",
                        "-w", "%{http_version} %{http_code}", origin.url)

    assert result.stdout == "2 200"


def test_a_body_too_large_to_hold_passes_only_with_its_hash(origin, proxy):
    body = bytes(16 * MIB + 1)
    with proxy.inside(origin) as wire:
        wire.send_head("POST / HTTP/1.1", signed(
            proxy, "sqs", **{"Host": origin.authority, "Content-Length": len(body)}))
        reply = wire.read_message()
    assert reply.refusal == (413, "bad_request") and not origin.requests

    hashed = signed(proxy, "sqs", **{"X-Amz-Content-Sha256": hashlib.sha256(body).hexdigest()})
    assert proxy.request("POST", origin.url, hashed, body).status == 200


def test_a_sandbox_has_only_so_much_held_at_once(eclusa, origin, proxy):
    headers = signed(proxy, "sqs", **{"Host": origin.authority, "Content-Length": 16 * MIB})
    with contextlib.ExitStack() as wires:
        for _ in range(5):
            wire = wires.enter_context(proxy.inside(origin))
            wire.send_head("POST / HTTP/1.1", headers)
            with contextlib.suppress(OSError):
                wire.send(bytes(13 * MIB))
        assert eclusa.record(reason="overloaded")["status"] == 503

    eclusa.record(reason="client_closed")
    assert proxy.request("POST", origin.url, signed(proxy, "sqs"), bytes(16 * MIB)).status == 200


def test_what_cannot_be_signed_again_is_refused_with_the_way_round(origin, proxy):
    chunks = {"X-Amz-Content-Sha256": "STREAMING-AWS4-HMAC-SHA256-PAYLOAD"}
    for headers, advice in [
        (signed(proxy, "s3", **chunks), "chunkedEncodingEnabled"),
        (signed(proxy, "s3", "AWS4-ECDSA-P256-SHA256"), "AWS_AUTH_SCHEME_PREFERENCE"),
        (signed(proxy, "s 3"), "region and a service"),
    ]:
        reply = proxy.get(origin.url, headers)

        assert reply.refusal == (400, "bad_request") and advice in reply.explanation
    assert not origin.requests


def test_aws_keys_are_never_swapped_into_a_header(origin, proxy):
    bearer = {"Authorization": "Bearer " + proxy.variables["AWS_ACCESS_KEY_ID"]}

    assert proxy.get(origin.url, bearer).refusal == (400, "bad_request")
    assert proxy.get(origin.url, {"Authorization": "Bearer theirs"}).status == 401
    assert [request.headers for request in origin.requests] == [[("Host", origin.authority)]]


def test_a_presigned_url_is_someone_elses_key(origin, proxy):
    assert proxy.get(origin.url + PRESIGNED).status == 200
    assert origin.requests[-1].target == "/b/k?versionId=7"

    proxy.reload({"allow": [origin.rule(secret="aws", own_credential="keep")]})
    assert proxy.get(origin.url + PRESIGNED).status == 401
    assert origin.requests[-1].target == PRESIGNED

    proxy.reload({"allow": [origin.rule(secret="aws", own_credential="deny")]})
    ours = PRESIGNED.replace("AKIATHEIRS", proxy.variables["AWS_ACCESS_KEY_ID"])
    assert proxy.get(origin.url + ours).refusal == (403, "own_credential")


STALE = {**KEYS, "SecretAccessKey": "stale"}
LATER = "2099-01-01T00:00:00+00:00"


def wait_until_it_signs(proxy, origin):
    wait_for(lambda: proxy.get(origin.url, signed(proxy, "sqs")).status == 200)


@pytest.mark.parametrize("text, expires", [
    (json.dumps({**KEYS, "Expiration": LATER}, indent=2), True),
    (json.dumps({"Credentials": {**KEYS, "Expiration": LATER}}, indent=4), True),
    (f"[default]\naws_access_key_id={ID}\naws_secret_access_key={KEY}\naws_session_token={TOKEN}",
     False),
], ids=["process", "sts", "profile"])
def test_keys_from_a_command_sign_after_each_refresh(eclusa, origin, serve, text, expires):
    replace_text(eclusa.folder / "keys.txt", json.dumps(STALE))
    eclusa.set_secret("aws", "", "--host", "api.test", "--command", "cat ./keys.txt",
                      "--refresh", "500ms")
    proxy = serve([origin.rule(secret="aws")])
    assert proxy.get(origin.url, signed(proxy, "sqs")).status == 403

    replace_text(eclusa.folder / "keys.txt", text)
    wait_until_it_signs(proxy, origin)
    replace_text(eclusa.folder / "keys.txt", "Please log in again")

    assert "ID:SECRET" in wait_for(lambda: source_of(proxy, "aws").get("error"))
    assert proxy.get(origin.url, signed(proxy, "sqs")).status == 200
    listed, = eclusa.json("secret", "ls")
    assert (listed["version"], "expires" in listed) == (2, expires)


def test_the_rule_that_set_suggests_is_never_for_every_name_under_aws(eclusa):
    wide = eclusa.set_secret("aws", json.dumps(KEYS)).stderr

    assert "  eclusa policy allow ENDPOINT --secret aws\n" in wide
    assert "  eclusa policy allow api.test --secret aws\n" in store(eclusa).stderr


@pytest.mark.isolated
def test_keys_from_vault_sign_as_text_or_as_an_object(eclusa, origin, serve, vault):
    vault.put(keys=f"{ID}:{KEY}:{TOKEN}\n")
    eclusa.set_secret("aws", vault.token, "--host", "api.test", "--vault", vault.url,
                      "--field", "keys", "--refresh", "500ms")
    proxy = serve([origin.rule(secret="aws")])
    wait_until_it_signs(proxy, origin)

    vault.put(keys=STALE)
    wait_for(lambda: proxy.get(origin.url, signed(proxy, "sqs")).status == 403)
    vault.put(keys=KEYS)

    wait_until_it_signs(proxy, origin)
