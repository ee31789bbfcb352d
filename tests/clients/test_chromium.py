"""Headless Chromium."""
import os
import random

import pytest

from .stage import needs

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update", "--user-data-dir=profile"]
PAGE = b"""<!doctype html><link rel="icon" href="data:,"><body><script>
document.cookie = "first=1";
document.cookie = "second=2";
const sizeOf = async (path, options) => (await (await fetch(path, options)).blob()).size;
const downloads = Array.from({length: 20}, (_, number) => sizeOf(`/data?${number}`));
const upload = sizeOf("/data", {method: "POST", body: "x".repeat(1 << 20)});
Promise.all([...downloads, upload]).then(sizes => {
  const [{nextHopProtocol}] = performance.getEntriesByType("navigation");
  document.body.textContent = `${sizes.reduce((a, b) => a + b)} bytes by ${nextHopProtocol}`;
});
</script>"""


@pytest.mark.slow
def test_chromium_loads_a_page_that_fetches_and_posts(eclusa, make_sandbox, make_site):
    needs("chromium", "certutil")
    site = make_site("app.test")
    site.files = {"/": PAGE, "/data": random.randbytes(100_000)}
    sandbox = make_sandbox(site, own_listener=True)
    store = sandbox.write(".pki/nssdb/eclusa.pem", eclusa.run("ca", "cert").stdout)
    sandbox.run("certutil", "-d", f"sql:{store.parent}", "-A", "-n", "eclusa", "-t", "C,,",
                "-i", store)
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []

    result = sandbox.run_once_granted("chromium", *FLAGS, *as_root, "--virtual-time-budget=10000",
                                      "--dump-dom", site.url)

    assert "2100000 bytes by h2" in result.stdout
    (upload,) = [request for request in site.admitted if request.method == "POST"]
    assert len(upload.body) == 1 << 20
    # In HTTP/2 each cookie is a field of its own, and an HTTP/1.1 origin must get them as one.
    assert upload.get("Cookie") == "first=1; second=2"
