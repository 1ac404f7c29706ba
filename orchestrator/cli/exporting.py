"""Whether a command exports traces, and where to."""

import os
from collections.abc import Callable

from orchestrator.cli.errors import WrongUsage
from orchestrator.cli.output import say
from orchestrator.config.settings import TracingSettings
from orchestrator.telemetry import export_requested


def start_export(url: str | None, configured: TracingSettings) -> Callable[[str], None] | None:
    """This comes after the file is loaded, which may have set a provider of its own.

    If it exports, what it returns prints the trace id of a run that has just ended.
    """
    if url is None and not _variable(
        "EXPORTER_OTLP_ENDPOINT", "EXPORTER_OTLP_TRACES_ENDPOINT", "TRACES_EXPORTER"
    ):
        url = configured.otlp
    protocol = (
        None if _variable("EXPORTER_OTLP_PROTOCOL", "EXPORTER_OTLP_TRACES_PROTOCOL") else configured.protocol
    )
    if url is None and not export_requested():
        return None
    try:
        from orchestrator.cli.tracing import Export  # the SDK reads some variables as it is imported

        export = Export(url, protocol, None if _variable("SERVICE_NAME") else configured.service_name)
    except ValueError as error:
        raise WrongUsage(str(error)) from None

    def report(run_id: str) -> None:
        if trace_id := export.trace_of(run_id):
            say(f"Trace {trace_id}")
        elif url is not None:
            say(_NO_TRACE)

    return report


def _variable(*names: str) -> bool:
    return any(os.environ.get(f"OTEL_{name}", "").strip() for name in names)


_NO_TRACE = (
    "No trace went to --otlp. Look for Orchestrator(tracer_provider=), OTEL_TRACES_SAMPLER "
    "or OTEL_SDK_DISABLED."
)
