"""ssh, which eclusa cannot give a key: it holds its own, and gets a tunnel if a rule says so."""
import random

from harness.connect import ssh, ssh_origin_fixture  # noqa: F401


def test_ssh_gets_a_tunnel_that_is_judged_and_counted(eclusa, serve, ssh_origin):
    text = random.randbytes(1 << 20).hex()
    proxy = serve([])
    refused = ssh(proxy, ssh_origin, "cat", check=False)
    assert "not_allowed" in refused.stderr and not ssh_origin.connections
    proxy.reload({"allow": [ssh_origin.rule(tunnel=True)]})

    result = ssh(proxy, ssh_origin, "cat", input=text)

    assert (result.stdout == text) is True
    record = eclusa.record(kind="tunnel", host=ssh_origin.name, decision="allow")
    assert min(record["bytes_up"], record["bytes_down"]) > len(text)
    assert "secret" not in record
