"""Java's two HTTP clients."""
import random
from pathlib import Path

import pytest

from .archives import sha256
from .stage import needs


@pytest.mark.slow
def test_java_uploads_and_downloads(make_sandbox, make_site):
    needs("java", "javac")
    site = make_site("api.test")
    site.files["/data"] = random.randbytes(2 << 20)
    sandbox = make_sandbox(site, "--env", "API_KEY", own_listener=True)
    upload = sandbox.write("up", random.randbytes(2 << 20)).read_bytes()

    result = sandbox.run_once_granted("java", "-XX:TieredStopAtLevel=1",
                                      Path(__file__).with_name("Exchange.java"), f"{site.url}/data")

    assert result.stdout == "HTTP_2\n"
    assert [sha256(request.body) for request in site.admitted] == [sha256(upload)] * 2
    for client in ["HttpClient", "HttpURLConnection"]:
        assert sha256((sandbox.folder / client).read_bytes()) == sha256(site.files["/data"])
