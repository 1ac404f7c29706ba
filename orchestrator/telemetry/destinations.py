"""Where telemetry goes, from arguments and the OTEL_* variables. An SDK provider leaves this to its user."""

import logging
import os
import re
from typing import Literal
from urllib.parse import urlsplit

from msgspec import Struct

Signal = Literal["traces", "metrics"]

HTTP, GRPC, CONSOLE = "http/protobuf", "grpc", "console"
BASE_ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"
HTTP_PORT, GRPC_PORT, JAEGER_UI_PORT = 4318, 4317, 16686
HEADER = re.compile(r"""[\w!#$%&'*+.^`|~-]+ *=((?![";\\])[ -~])*""", re.ASCII)
# Standard values that are for a provider of the program's own.
OTHER_EXPORTERS = {"prometheus", "zipkin", "jaeger", "logging", "otlp/stdout"}


class Destination(Struct, frozen=True):
    """`url` may hold credentials, so messages show `address`. `explicit` means given as an argument."""

    signal: Signal
    protocol: str
    url: str = ""
    address: str = ""
    explicit: bool = False


def sdk_disabled() -> bool:
    return _env("OTEL_SDK_DISABLED").lower() == "true"


def export_requested() -> bool:
    """Whether the OTEL_* variables ask for any export, which `setup_telemetry()` would then start."""
    return not sdk_disabled() and bool(_exporters("traces") or _exporters("metrics"))


def destinations(
    endpoint: str | None, metrics_endpoint: str | None, protocol: str | None
) -> list[Destination]:
    given: dict[Signal, str | None] = {"traces": endpoint, "metrics": metrics_endpoint}
    exporters = {signal: _exporters(signal) if url is None else ["otlp"] for signal, url in given.items()}
    if not any(exporters.values()) and not _env("OTEL_TRACES_EXPORTER"):
        exporters["traces"] = ["otlp"]
    for signal, url in given.items():
        if url is None and (others := OTHER_EXPORTERS.intersection(_listed(signal))):
            logging.getLogger("orchestrator.telemetry").warning(
                "OTEL_%s_EXPORTER=%s is skipped: only otlp and console are set up here.",
                signal.upper(),
                ",".join(sorted(others)),
            )
    found = []
    for signal, names in exporters.items():
        for name in names:
            if name == "otlp":
                found.append(_otlp(signal, given[signal], endpoint, protocol))
            elif name == CONSOLE:
                found.append(Destination(signal, CONSOLE))
            else:
                raise ValueError(
                    f"OTEL_{signal.upper()}_EXPORTER must be otlp, console or none, not {name!r}."
                )
    return found


def _listed(signal: Signal) -> list[str]:
    return _env(f"OTEL_{signal.upper()}_EXPORTER").lower().replace(",", " ").split()


def _exporters(signal: Signal) -> list[str]:
    if listed := _listed(signal):
        return [name for name in listed if name != "none" and name not in OTHER_EXPORTERS]
    # The base endpoint alone does not ask for metrics: it is often Jaeger, which takes none.
    asked = _env(_variable(signal, "ENDPOINT")) or (signal == "traces" and _env(BASE_ENDPOINT))
    return ["otlp"] if asked else []


def _otlp(signal: Signal, given: str | None, base: str | None, protocol: str | None) -> Destination:
    protocol = _protocol(signal, protocol)
    _check_headers(signal)
    own = _variable(signal, "ENDPOINT")
    if given is not None:
        source, url = f"The OTLP endpoint for {signal}", given
    elif _env(own):
        source, url = own, _env(own)
    elif base is not None:
        source, url = "The OTLP endpoint", base
    else:
        default = f"http://localhost:{GRPC_PORT if protocol == GRPC else HTTP_PORT}"
        source, url = BASE_ENDPOINT, _env(BASE_ENDPOINT) or default

    # No error repeats the URL, which may hold a password.
    example = f"such as http://localhost:{HTTP_PORT}"
    if not isinstance(url, str):
        raise TypeError(f"{source} must be a string, {example}, not {type(url).__name__}.")
    url = url.strip()
    # gRPC also takes a bare host:port, with TLS unless OTEL_EXPORTER_OTLP_INSECURE is true.
    bare = protocol == GRPC and "://" not in url
    try:
        parts = urlsplit(f"//{url}" if bare else url)
        port = parts.port
    except ValueError:
        raise ValueError(f"{source} has a malformed host or port. Give a URL {example}.") from None
    if not (bare or parts.scheme in ("http", "https")) or not parts.hostname or len(url.split()) > 1:
        raise ValueError(f"{source} must be http:// or https:// and then a host, {example}.")
    if port == JAEGER_UI_PORT:
        raise ValueError(f"{source} names Jaeger's web page. Jaeger takes traces on port {HTTP_PORT}.")

    address = parts.netloc.rpartition("@")[2]
    protocol = protocol or (GRPC if port == GRPC_PORT else HTTP)
    if protocol == GRPC or parts.scheme == "https":
        _check_tls_files(signal)
    if protocol == GRPC:
        if address != parts.netloc:
            raise ValueError(
                f"{source} holds a login, which gRPC cannot use. Set OTEL_EXPORTER_OTLP_HEADERS."
            )
        url = address if bare else f"{parts.scheme}://{address}"
    elif source != own or not parts.path:
        root = parts.path.rstrip("/").removesuffix("/v1/traces").removesuffix("/v1/metrics")
        url = parts._replace(path=f"{root}/v1/{signal}").geturl()
    return Destination(signal, protocol, url, address, explicit=given is not None)


def _protocol(signal: Signal, given: str | None) -> str | None:
    variables = (_variable(signal, "PROTOCOL"), "OTEL_EXPORTER_OTLP_PROTOCOL")
    for source, value in [("The OTLP protocol", given), *((name, _env(name)) for name in variables)]:
        if value:
            if (protocol := str(value).lower()) not in (HTTP, GRPC):
                raise ValueError(f"{source} must be {HTTP} or {GRPC}, not {value!r}.")
            return protocol
    return None


def _check_headers(signal: Signal) -> None:
    # The SDK would drop a malformed header and log it, key and all.
    for name in (_variable(signal, "HEADERS"), "OTEL_EXPORTER_OTLP_HEADERS"):
        if not all(HEADER.fullmatch(pair.strip()) for pair in _env(name).split(",") if pair.strip()):
            raise ValueError(f"{name} must be name=value pairs with commas between them, and no quotes.")


def _check_tls_files(signal: Signal) -> None:
    for setting in ("CERTIFICATE", "CLIENT_KEY", "CLIENT_CERTIFICATE"):
        own = _variable(signal, setting)
        name = own if _env(own) else f"OTEL_EXPORTER_OTLP_{setting}"
        if _env(name) and not os.access(os.environ[name], os.R_OK):
            # The value is left out, since it may be the key itself.
            raise ValueError(f"{name} names no file that can be read. Give the path of a PEM file.")


def _variable(signal: Signal, setting: str) -> str:
    return f"OTEL_EXPORTER_OTLP_{signal.upper()}_{setting}"


def _env(name: str) -> str:
    return os.environ.get(name, "").strip()
