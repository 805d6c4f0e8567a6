"""Takes the place of `python`: has the fork server run the program, passes signals on, and ends as the program did.

Usage: stand_in.py SOCKET [-u] (SCRIPT | -m MODULE | -c CODE) [ARG...]
"""

import marshal
import os
import signal
import socket
import sys

if os.environ.get("PYTHON_OPSCOPE_RUN", "").startswith("dry"):
    sys.exit("a dry run needs a fresh interpreter, since the fork server is outside its sandbox")

server = socket.socket(socket.AF_UNIX)
server.connect(sys.argv[1])
socket.send_fds(server, [b"."], [0, 1, 2])
server.sendall(marshal.dumps((sys.argv[2:], os.getcwd(), dict(os.environ))))  # noqa: PTH109, pathlib is slow to import
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda number, _: server.send(bytes([number])))

status = marshal.load(server.makefile("rb"))
if status < 0:
    if status != -signal.SIGKILL:
        signal.signal(-status, signal.SIG_DFL)
    signal.raise_signal(-status)
sys.exit(status)
