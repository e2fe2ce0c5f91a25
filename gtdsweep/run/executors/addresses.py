"""A cluster's address is checked before Ray gets it, because Ray retries a wrong one for minutes."""

import socket
from urllib.parse import urlsplit

from gtdsweep.core.exceptions import InputError, RunError

_CONNECT_SECONDS = 10
_DEFAULT_PORTS = {"http": 80, "https": 443}


def check_cluster(address: str) -> None:
    if address != "auto":
        forms = "Give ray://HOST:10001, or on one of the cluster's nodes HOST:6379 or auto."
        _check(address, ("", "ray"), f"{forms} A dashboard's http:// address goes with --detach.")


def check_dashboard(address: str) -> None:
    forms = "With --detach, give the dashboard's address, such as http://127.0.0.1:8265."
    _check(address, ("http", "https"), forms)


def explain(address: str | None, error: str) -> str:
    """Return the message for an error from the Ray at `address`, or from a local Ray."""
    if address is None:
        return f"Ray failed: {error}"
    if "authenticat" in error.lower():
        return (
            f"The cluster at {address} needs its token, which is missing here or wrong. "
            "Copy ~/.ray/auth_token from the head, or set RAY_AUTH_TOKEN."
        )
    hint = "" if "://" in address else "\nFrom outside the cluster, give ray://HOST:10001."
    return f"Ray failed at {address}: {error}{hint}"


def _check(address: str, schemes: tuple[str, ...], forms: str) -> None:
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        port = parts.port or _DEFAULT_PORTS.get(parts.scheme)
        if parts.scheme not in schemes or not parts.hostname or not port:
            raise ValueError(address)
        socket.create_connection((parts.hostname, port), _CONNECT_SECONDS).close()
    except ValueError:
        raise InputError(f"The address {address!r} is of the wrong form. {forms}") from None
    except OSError as error:
        raise RunError(
            f"Nothing answers at {address}: {error.strerror or error}. Check that the cluster is up, "
            "and that any tunnel to it, such as `ray dashboard cluster.yaml`, is open."
        ) from error
