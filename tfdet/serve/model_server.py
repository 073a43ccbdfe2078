"""Handing over to TensorFlow Serving."""

import hashlib
import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from google.protobuf.text_encoding import CEscape

from tfdet import runtime
from tfdet.core.console import say, warn
from tfdet.core.downloads import cache_folder
from tfdet.core.files import write_text
from tfdet.serve import REST_TIMEOUT
from tfdet.serve.ports import LOOPBACK, Ports, free, print_addresses, rest_address

PROGRAM = "tensorflow_model_server"
_GATEWAY_PORT = 8502


def become_model_server(program: str, bases: Sequence[Path], ports: Ports) -> None:
    """Replace this process, so that signals and the exit status are the server's own."""
    # The server itself carries on without REST when that port is busy, and takes 0 to mean "off".
    ports = free(ports)
    words = [
        program,
        f"--port={ports.grpc}",
        f"--rest_api_port={ports.rest}",
        *_model_flags(bases),
        f"--rest_api_timeout_in_ms={REST_TIMEOUT * 1000}",
        # Batching would join different callers' frames into one clip.
        "--enable_batching=false",
        "--enable_profiler=false",
        # Retrying a version that fails to load would hold up every later one, roll-backs too, for five minutes.
        "--max_num_load_retries=0",
    ]
    runtime.choose_onednn()
    say(f"Running {shlex.join(words)}")
    warn(
        f"{PROGRAM} listens on every network interface, without authentication. "
        f"To serve this machine alone, add --host {LOOPBACK}, which uses the built-in server."
    )
    spare = next(port for port in range(_GATEWAY_PORT, _GATEWAY_PORT + 3) if port not in ports)
    gateway = ["tfdet", "serve", *(rest_address(base.name, ports) for base in bases), "--rest-api-port", str(spare)]
    say(f"For :detect, :stream and a page to try pictures on, also run the gateway: {shlex.join(gateway)}")
    for base in bases:
        print_addresses(base.name, ports)
    os.execv(program, words)


def _model_flags(bases: Sequence[Path]) -> list[str]:
    if len(bases) == 1:
        return [f"--model_name={bases[0].name}", f"--model_base_path={bases[0]}"]
    quoted = ([CEscape(os.fsencode(part), as_utf8=False) for part in (base.name, base)] for base in bases)
    entries = (
        f'  config {{ name: "{name}" base_path: "{path}" model_platform: "tensorflow" }}\n' for name, path in quoted
    )
    text = f"model_config_list {{\n{''.join(entries)}}}\n"
    file = cache_folder() / "serve" / f"{hashlib.sha256(text.encode()).hexdigest()[:16]}.config"
    write_text(file, text)
    return [f"--model_config_file={file}"]
