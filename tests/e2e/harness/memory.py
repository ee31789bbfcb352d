"""Looks into the memory of a process that the test started, for the keys of its home."""
import re
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

MAPPING_MAX = 64 << 20  # a sanitizer's shadow is far larger


def places(pid, value):
    """The kernel's flags for each writable mapping that has the value."""
    found = []
    try:
        with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
            for start, end, flags in re.findall(r"^(\w+)-(\w+) rw-[ps] .*?^VmFlags:(.*?)$",
                                                Path(f"/proc/{pid}/smaps").read_text(),
                                                re.M | re.S):
                if (size := int(end, 16) - int(start, 16)) <= MAPPING_MAX:
                    memory.seek(int(start, 16))
                    if value[:200] in memory.read(size):
                        found.append(flags.split())
    except PermissionError:
        pytest.skip("this system does not show eclusa's memory to the tests")
    return found


def holds(pid, value):
    return bool(places(pid, value))


def home_key(eclusa):
    sealed, master_key = (eclusa.home / "home.key").read_bytes(), eclusa.key_file.read_text()
    return AESGCM(bytes.fromhex(master_key)).decrypt(sealed[12:24], sealed[24:], sealed[:12])


def derived_key(eclusa, purpose, size=32):
    return HKDF(SHA256(), size, None, purpose.encode()).derive(home_key(eclusa))
