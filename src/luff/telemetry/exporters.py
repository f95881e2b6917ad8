"""Whether there is tracing, and where its spans go. With no exporter, nothing of OpenTelemetry is imported."""

import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from luff.errors import UsageError
from luff.settings import schema
from luff.version import VERSION

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider

    from luff.telemetry.tracing import Tracing


def tracing_for(settings: schema.Tracing, provider: Any, notify: Callable[[str], None]) -> "Tracing | None":
    provider, own = provider or (None if settings.endpoint else _applications()), None
    if not provider and (exporter := chosen_exporter(settings)):
        try:
            provider = own = _provider(exporter, settings.endpoint)
        except UsageError as error:
            if settings.endpoint:
                raise
            notify(f"There is no tracing. {error}")  # The variables may be meant for other programs.
    if not provider:
        return None
    from luff.telemetry.tracing import Tracing

    asked = os.environ.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "").lower()
    return Tracing(
        provider, settings.content or asked in ("true", "span_only", "span_and_event"), own.shutdown if own else None
    )


def chosen_exporter(settings: schema.Tracing) -> str | None:
    exporter = "otlp" if settings.endpoint else os.environ.get("OTEL_TRACES_EXPORTER") or (_otlp("ENDPOINT") and "otlp")
    return None if exporter == "none" or os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true" else exporter


def _otlp(setting: str) -> str | None:
    return os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{setting}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{setting}")


def _applications() -> Any:
    """The global provider, if the program that uses Luff has set one."""
    if trace := sys.modules.get("opentelemetry.trace"):
        provider = trace.get_tracer_provider()
        return None if isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider) else provider
    return None


def _provider(exporter: str, endpoint: str | None) -> "TracerProvider":
    if exporter not in ("otlp", "console") or (not endpoint and exporter == "otlp" and _otlp("PROTOCOL") == "grpc"):
        raise UsageError("Luff exports with otlp over HTTP, or to the console.")
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import OTELResourceDetector, Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter
    except ImportError:
        from luff.extras import how_to_add

        raise UsageError(f"Tracing needs an exporter. Add it with: {how_to_add('tracing')}") from None
    resource = Resource.create({"service.name": "luff", "service.version": VERSION})
    provider = TracerProvider(resource=resource.merge(OTELResourceDetector().detect()), shutdown_on_exit=False)
    sink = OTLPSpanExporter(endpoint) if exporter == "otlp" else ConsoleSpanExporter(out=sys.stderr)
    provider.add_span_processor(BatchSpanProcessor(sink))
    return provider
