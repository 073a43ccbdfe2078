"""`tfdet serve`: TensorFlow Serving where it is installed, and otherwise a server with its protocol and more."""

REST_TIMEOUT = 3600
"""Seconds that a REST request may run for. A whole clip is one request, and TensorFlow Serving's default is 30."""
TOKEN_VARIABLE = "TFDET_SERVE_TOKEN"
"""If it is set, the built-in server and the gateway answer only callers who give it as a bearer token."""
