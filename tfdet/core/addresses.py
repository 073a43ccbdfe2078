"""Naming an address in a message or a file without its secrets."""

import re

SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+]+://")
# An @ after the host may end a password that holds a slash, in which case what looks like the host is part of it.
_HOST_AND_PATH = re.compile(r"(?:[^/?#]*@)?((?:[\w.-]*|\[[\w:.%]+\])(?::[0-9]+)?)(/[^?#@]*)?(?:[?#][^@]*)?")
_HARMLESS_PATH = re.compile(
    r"(?i)(?>streaming|stream|live|video|media|feed|camera|cam|channels?|ch|main|sub|index|playlist|"
    r"[hx]26[45]|mjpe?g|m3u8|mpd|mp4|mkv|webm|flv|sdp|cgi|ts|[0-9]{1,3}(?![0-9])|[/._-])*"
)


def public_name(source: str) -> str:
    """An address without its user, password and query, and without its path unless that has only usual words.

    Cameras keep passwords and keys in all of these places.
    """
    if not (scheme := SCHEME.match(source)):
        return source
    if not (parts := _HOST_AND_PATH.fullmatch(source, scheme.end())):
        return f"{scheme[0]}hidden"
    host, path = parts.groups("")
    names_a_model = scheme[0].startswith("grpc") or path.startswith("/v1/models/")
    return scheme[0] + host + (path if names_a_model or _HARMLESS_PATH.fullmatch(path) else "")
