"""Free ports on loopback, for servers that we start."""

import socket

_given: set[int] = set()


def free_port() -> int:
    """Returns a free port. It never gives the same one twice, since a server takes a while to
    bind."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        if port not in _given:
            _given.add(port)
            return port
