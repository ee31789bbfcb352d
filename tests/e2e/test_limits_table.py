"""docs/limits.md has every limit in the source, with the value that it has there."""
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]

# A constant that is named like this is a limit, and needs a row.
LIMIT = re.compile(r"(^|_)(MAX|MIN|LIMIT|TIME|TIMEOUT|LIFETIME|PATIENCE|GRACE|BURST)$")

# These bound nothing that a user or a sandbox can run into.
NOT_LIMITS = {
    "shortens or lays out what is shown": """
        COMMON_NAME_MAX COUNTS_COLUMN_MAX DIALOG_WIDTH_MAX DIALOG_WIDTH_MIN LABEL_WIDTH_MAX
        MESSAGE_TIME NAMES_SHOWN_MAX OUTPUT_SIZE_MAX OVERRUN_SHOWN_TIME QUOTED_MAX
        RULE_NAME_SHOWN_MAX SHOWN_MAX SHOWN_METHOD_MAX SHOWN_PATH_MAX SHOWN_PATTERNS_MAX
        SHOWN_PLACES_MAX SHOWN_RANGES_MAX SHOWN_RULE_MAX SIDE_PANE_ROWS_MAX SUMMARY_LIST_MAX""",
    "is part of a guess at what some text is": """
        GUESS_DISTANCE_MAX GUESS_WORD_MAX KEY_LENGTH_MIN OPAQUE_ID_MIN SCHEME_LENGTH_MAX
        SERVICE_NAME_MAX SHORT_HASH_MIN TOKEN_LENGTH_MIN TOKEN_TAIL_MIN""",
    "sizes what only our own code fills, or follows from another limit": """
        ANCHOR_MAX BLOCK_MIN DESCRIPTORS_MAX DURATION_MAX ESCAPE_LENGTH_MAX FIELDS_ADDED_MAX
        FIELDS_MAX GRANTS_TEXT_MAX LINKS_MAX LOOKUP_SOCKETS_MAX READING_MAX SAMPLE_SIZE_MAX
        SCRYPT_MEMORY_MAX SERVICE_LIST_MAX""",
    "paces work that all gets done": """
        BATCH_SIZE_MAX GATHER_TIME INFLATED_PIECE_MAX JWT_LIFETIME KEYS_PER_FRAME_MAX
        LAST_RECORDS_TIME LAST_SAVE_TIME LONE_DRAIN_TIME RETRY_TIME SETTLE_TIME
        TEST_TIME""",
    "is a status, or what a key of `top` asks for": "APPROVAL_LIFETIME REQUEST_TIMEOUT",
}

UNITS = {"": 1, "bytes": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "KB": 10**3,
         "MB": 10**6, "ms": 1, "s": 1000, "m": 60_000, "min": 60_000, "h": 3_600_000,
         "days": 86_400_000}

DEFINED = {(str(path.relative_to(ROOT)), name): text
           for path in [*ROOT.glob("*/*.[ch]"), *ROOT.glob("*/*/*.[ch]")]
           if not re.match("tests|bench|build", path.relative_to(ROOT).parts[0])
           for name, text in re.findall(r"^#define (\w+) +(.+?) *(?:/\*.*)?$", path.read_text(),
                                        re.M)}


def amount(text):
    number, unit = re.fullmatch(r"([\d,]+) ?(\w*)", text).groups()
    return int(number.replace(",", "")) * UNITS[unit]


def place_of(name, files):
    """Its definition in one of these files, or else its only one."""
    places = [place for place in DEFINED if place[1] == name]
    places = [place for place in places if place[0] in files] or places
    assert len(places) == 1, f"{name} is defined in {len(places)} places"
    return places[0]


def evaluate(place):
    def value(match):
        return "4096" if match[0] == "PATH_MAX" else str(evaluate(place_of(match[0], [place[0]])))

    sum_ = re.sub(r"[A-Z]\w+", value, re.sub(r"\(\w+_t\)", "", DEFINED[place]))
    assert re.fullmatch(r"[\d ()*/+<-]+", sum_), DEFINED[place]
    return eval(sum_.replace("/", "//"))


def stated():
    """Each name in the table, with its value and the files that its row gives."""
    lines = (ROOT / "docs/limits.md").read_text().splitlines()
    for line in [line for line in lines if line.startswith("|")][2:]:
        _, names, values, how, _ = (cell.strip() for cell in line[1:-1].split("|"))
        if names:
            for name, value in zip(names.split("; "), values.split("; "), strict=True):
                yield name.strip("`"), amount(value), re.findall(r"`([\w/]+\.[ch])`", how)


def test_each_constant_in_the_table_has_that_value_in_that_file():
    rows = [row for row in stated() if not row[0].startswith("--")]

    assert rows
    for name, value, files in rows:
        place = place_of(name, files)
        assert place[0] in files or not files, f"{name} is in {place[0]}"
        assert evaluate(place) * (1000 if "_SECONDS" in name else 1) == value, name


def test_each_time_out_of_serve_is_in_the_table_with_its_default(eclusa):
    said = eclusa.run("serve", "--help").stdout
    defaults = re.findall(r"^  (--[a-z]+-timeout) .*?\(default\s+(\w+)\)", said, re.M | re.S)

    assert defaults
    assert {name: value for name, value, _ in stated() if name.startswith("--")} == {
        name: amount(default) for name, default in defaults}


def test_each_limit_in_the_source_has_a_row():
    listed = {place_of(name, files) for name, _, files in stated() if not name.startswith("--")}
    unlisted = {name for _, name in DEFINED.keys() - listed if LIMIT.search(name)}

    assert unlisted == set(" ".join(NOT_LIMITS.values()).split()), (
        "give each new limit a row in docs/limits.md, or else a reason in NOT_LIMITS")
