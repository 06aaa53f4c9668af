"""Taking a port, and serving on it."""

import errno
import ipaddress
import socket

import psutil
import uvicorn
from starlette.types import ASGIApp

from capsnet.errors import InputError


def listen(host: str, port: int) -> socket.socket:
    """Apart from uvicorn, so that a port in use is refused before any model is loaded."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise InputError(
                f"Port {port} is in use. Choose another with port=, or any free one with port=0."
            ) from error
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Check host= and port=."
        ) from error
    # asyncio sets this only on sockets of its own. Without it, each answer waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def is_local(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def address(listener: socket.socket) -> str:
    """Where to point a browser on this machine."""
    host, port, *_ = listener.getsockname()
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def host_names(listener: socket.socket) -> list[str]:
    """What a browser may call this machine when it reaches `listener`."""
    names = [listener.getsockname()[0]]
    if not is_local(listener):
        names += [name := socket.gethostname(), f"{name}.local"]
        names += [each.address for card in psutil.net_if_addrs().values() for each in card]
    return names


def serve(app: ASGIApp, listener: socket.socket) -> None:
    options = uvicorn.Config(
        app, log_level="warning", ws="none", lifespan="off", timeout_graceful_shutdown=2
    )
    uvicorn.Server(options).run([listener])
