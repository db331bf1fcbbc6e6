"""Trying a port of one's own campaign as a stranger would find it."""

import socket
import ssl
from contextlib import suppress


def answers(address, message, context=None):
    with suppress(OSError), socket.create_connection(address, timeout=5) as plain:
        channel = context.wrap_socket(plain) if context else plain
        with channel:
            channel.sendall(message)
            # All that a TLS server may say to plain text is an alert, which is a record of type 21.
            return channel.recv(4096)[:1] not in (b"", b"\x15")
    return False


def unverifying(security=None):
    context = (
        security.get_connection_args("client")["ssl_context"] if security else ssl.create_default_context()
    )
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def lets_in(address, security=None):
    """Whether a server answers HTTP, or greets as dask does, in plain text or over TLS."""
    requests = (b"GET /health HTTP/1.0\r\n\r\n", bytes(16))
    return any(answers(address, text, tls) for text in requests for tls in (None, unverifying(security)))
