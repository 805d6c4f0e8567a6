"""Lets a dry run download over TLS. The sandbox cannot read such a connection, so its requests are checked here.

Like sitecustomize, any version of Python 3 may load this file.
"""

import contextlib
import errno
import functools
import re
import ssl
from typing import Any

# The sandbox lets a handshake pass that offers this protocol; see src/sandbox/requests.cpp.
MARK = "opscope-dry-run"
CHANGE = re.compile(rb"(PUT|POST|PATCH|DELETE|MOVE|COPY) \S+ HTTP/1\.")


def offering_mark(connect: Any) -> Any:
    def wrapper(context: ssl.SSLContext, *args: Any, **kwargs: Any) -> Any:
        # Without HTTP/2, whose requests are not text.
        context.set_alpn_protocols(["http/1.1", MARK])
        return connect(context, *args, **kwargs)

    return wrapper


def checking(send: Any) -> Any:
    def wrapper(connection: object, data: Any, *args: Any, **kwargs: Any) -> Any:
        if CHANGE.match(data):
            raise PermissionError(errno.EACCES, "a dry run does not ask a server for a change")
        return send(connection, data, *args, **kwargs)

    return wrapper


def install(undo: contextlib.ExitStack) -> None:
    for owner, name, around in (
        (ssl.SSLContext, "wrap_socket", offering_mark),
        (ssl.SSLContext, "wrap_bio", offering_mark),
        (ssl.SSLSocket, "send", checking),
        (ssl.SSLSocket, "write", checking),
        (ssl.SSLObject, "write", checking),
    ):
        original = getattr(owner, name)
        setattr(owner, name, functools.wraps(original)(around(original)))
        undo.callback(setattr, owner, name, original)
