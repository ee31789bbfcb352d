"""The package and the image name what no tool finds for them."""
import re
import subprocess
from pathlib import Path

import pytest

from harness.program import ECLUSA
from harness.run import needs

ROOT = Path(__file__).parents[2]


def words(text):
    return set(re.findall(r"[\w.+-]+", text))


def control(field):
    text = (ROOT / "debian/control").read_text()
    return words(re.search(rf"^{field}:(.*(\n .*)*)", text, re.M)[1])


def image():
    return words((ROOT / "Containerfile").read_text().split("\nFROM ")[-1])


def libraries():
    """All that the program names, whether it is linked to them or loads them later."""
    names = re.findall(r"lib[\w.-]+\.so\.\d+", Path(ECLUSA).read_text("latin-1"), re.ASCII)
    return {name for name in names if not re.match(r"lib(c|m|gcc_s|[a-z]+san)\.", name)}


def package_of(library):
    """As Debian's policy names it."""
    stem, version = library.replace("_", "-").split(".so.")
    return {"libz": "zlib1g", "libcrypto": "libssl3", "libcares": "libc-ares2"}.get(
        stem, stem + "-" * stem[-1].isdigit() + version)


def test_the_package_is_built_with_every_library_that_a_clone_is():
    group = (ROOT / "scripts/deps").read_text().split("build)")[1].split(";;")[0]

    wanted = {name for name in words(group) if name.endswith("-dev")} - {"libc6-dev"}

    assert wanted and wanted <= control("Build-Depends")


def test_the_package_depends_on_the_libraries_that_are_loaded_later():
    needs("readelf")
    linked = subprocess.check_output(["readelf", "--dynamic", ECLUSA], text=True)

    loaded = {package_of(name) for name in libraries() if name not in linked}

    assert loaded and loaded <= control("Depends")


@pytest.mark.skipif(not Path("/etc/os-release").read_text().count("bookworm"),
                    reason="the image has Debian 12's libraries")
def test_the_image_has_every_library_and_the_sidecars_nft():
    assert {*map(package_of, libraries()), "nftables"} <= image()
