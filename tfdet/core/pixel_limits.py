"""How many pixels a picture may have."""

MAX_PIXELS = 250_000_000
"""In a file or an array on this machine."""
USUAL_PIXELS = 64_000_000
"""In a video's frame, and in a request to an export whose `input.max_pixels` is not changed."""
GRAPH_PIXELS = 178_000_000
"""The most that an export can be set to, because TensorFlow decodes no JPEG to 2**29 bytes."""
