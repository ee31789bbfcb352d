"""Passing changes to the tests' own namespaces. A test that makes one is marked `isolated`."""
import contextlib
import subprocess


@contextlib.contextmanager
def mounted(place, *source):
    subprocess.run(["mount", *source, place], check=True)
    try:
        yield place
    finally:
        subprocess.run(["umount", "--lazy", place], check=True)


@contextlib.contextmanager
def own_address(address):
    """It goes on the loopback."""
    is_ipv6 = ":" in address
    words = [f"{address}/{128 if is_ipv6 else 32}", "dev", "lo"]
    subprocess.run(["ip", "address", "add", *words, *["nodad"] * is_ipv6], check=True)
    try:
        yield address
    finally:
        subprocess.run(["ip", "address", "del", *words], check=True)
