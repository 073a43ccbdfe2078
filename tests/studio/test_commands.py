"""The backend's child processes."""

import socket
import subprocess
import sys

import pytest

from tests.serving.toys import eventually, save_detector
from tfdet.serve.ports import LOOPBACK, listen

PARENT = """
import sys
from pathlib import Path
from tfdet.studio.commands import Commands

Commands().run(Path(sys.argv[1]), *sys.argv[2:])
"""


@pytest.mark.slow
def test_a_killed_backend_leaves_its_servers_port_free(tmp_path):
    def is_taken():
        with socket.socket() as client:
            return client.connect_ex((LOOPBACK, port)) == 0

    save_detector(tmp_path / "pets/1", ["cat"])
    with listen(LOOPBACK, 0, "--port") as listener:
        port = listener.getsockname()[1]
    words = ["serve", tmp_path / "pets", "--host", LOOPBACK, "--port", "0", "--rest-api-port", str(port)]
    with subprocess.Popen([sys.executable, "-c", PARENT, tmp_path / "log", *words]) as parent:
        try:
            eventually(is_taken)
        finally:
            parent.kill()
    eventually(lambda: not is_taken())
