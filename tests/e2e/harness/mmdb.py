"""Writes small databases in MaxMind's format: a binary tree of prefixes, records, and metadata."""
import ipaddress

STRING, UINT16, UINT32, MAP, UINT64, ARRAY = 2, 5, 6, 7, 9, 11
METADATA_MARK = b"\xab\xcd\xefMaxMind.com"
SEPARATOR = bytes(16)
RECORD_BYTES = 3


def geolite_country(code):
    """DB-IP's records are the same, without the second part."""
    return {"country": {"iso_code": code, "names": {"en": "Somewhere"}},
            "registered_country": {"iso_code": "AQ"}}


def geolite_asn(number):
    return {"autonomous_system_number": number, "autonomous_system_organization": "Example"}


def ipinfo(code, number):
    return {"country": "Somewhere", "country_code": code, "asn": f"AS{number}"}


def _field(kind, size, payload):
    assert size < 29 + 256
    head = [(kind if kind < 8 else 0) << 5 | min(size, 29)]
    head += [kind - 7] if kind >= 8 else []
    head += [size - 29] if size >= 29 else []
    return bytes(head) + payload


def _number(kind, value):
    size = (value.bit_length() + 7) // 8
    return _field(kind, size, value.to_bytes(size, "big"))


def _encode(value):
    """Bytes are taken as already encoded."""
    if isinstance(value, bytes):
        return value
    if isinstance(value, int):
        return _number(UINT32, value)
    if isinstance(value, str):
        return _field(STRING, len(value.encode()), value.encode())
    if isinstance(value, list):
        return _field(ARRAY, len(value), b"".join(map(_encode, value)))
    return _field(MAP, len(value), b"".join(_encode(x) for pair in value.items() for x in pair))


def _bits(prefix, version):
    """In a tree of IPv6, IPv4 lies under 96 zeroes."""
    network = ipaddress.ip_network(prefix)
    width = 32 if version == 4 else 128
    length = network.prefixlen + width - network.max_prefixlen
    return [int(bit) for bit in f"{int(network.network_address):0{width}b}"[:length]]


def build(records, version=6):
    """`records` are by prefix, and no prefix holds another."""
    nodes, data = [[None, None]], bytearray()  # a branch is None, a node's number, or (offset,)
    for prefix, record in records.items():
        *way, last = _bits(prefix, version)
        node = nodes[0]
        for bit in way:
            if node[bit] is None:
                node[bit] = len(nodes)
                nodes.append([None, None])
            node = nodes[node[bit]]
        node[last] = (len(data),)
        data += _encode(record)

    def pointer(branch):
        if isinstance(branch, tuple):
            return len(nodes) + len(SEPARATOR) + branch[0]
        return len(nodes) if branch is None else branch

    tree = b"".join(pointer(each).to_bytes(RECORD_BYTES, "big") for node in nodes for each in node)
    return tree + SEPARATOR + data + METADATA_MARK + _encode({
        "binary_format_major_version": _number(UINT16, 2),
        "binary_format_minor_version": _number(UINT16, 0),
        "build_epoch": _number(UINT64, 1),
        "database_type": "Test",
        "description": {"en": "Made up"},
        "ip_version": _number(UINT16, version),
        "languages": ["en"],
        "node_count": len(nodes),
        "record_size": _number(UINT16, 8 * RECORD_BYTES),
    })
