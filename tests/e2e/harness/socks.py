"""A SOCKS5 client (RFC 1928 and 1929), message by message."""
import ipaddress

NO_PASSWORD, GSSAPI, PASSWORD, NO_METHOD = 0, 1, 2, 0xff
CONNECT, BIND, UDP_ASSOCIATE = 1, 2, 3
IPV4, NAME, IPV6 = 1, 3, 4
SUCCEEDED, FAILED, NOT_ALLOWED, UNREACHABLE, UNSUPPORTED = 0, 1, 2, 4, 7


def _counted(data):
    return bytes([len(data)]) + data


def greeting(*methods):
    return b"\5" + _counted(bytes(methods))


def login(name, password):
    return b"\1" + _counted(name.encode()) + _counted(password.encode())


def request(host, port, command=CONNECT):
    try:
        address = ipaddress.ip_address(host)
        target = bytes([IPV4 if address.version == 4 else IPV6]) + address.packed
    except ValueError:
        target = bytes([NAME]) + _counted(host.encode())
    return bytes([5, command, 0]) + target + port.to_bytes(2, "big")


def greet(wire, *methods):
    """Returns the method that the server chooses."""
    wire.send(greeting(*methods))
    version, method = wire.read(2)
    assert version == 5
    return method


def log_in(wire, name, password):
    """Offers both methods, as most clients do. Returns whether the password is taken."""
    assert greet(wire, NO_PASSWORD, PASSWORD) == PASSWORD
    wire.send(login(name, password))
    version, status = wire.read(2)
    assert version == 1
    return status == 0


def read_reply(wire):
    """Returns its code."""
    reply = wire.read(10)
    assert reply[:1] + reply[2:4] == bytes([5, 0, IPV4])
    return reply[1]


def ask(wire, host, port, command=CONNECT):
    wire.send(request(host, port, command))
    return read_reply(wire)


def connect(wire, name, password, host, port):
    """The whole handshake, which must succeed."""
    assert log_in(wire, name, password)
    assert ask(wire, host, port) == SUCCEEDED
    return wire
