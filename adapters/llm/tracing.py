"""Where the spans of model calls go: nowhere, unless the operator sets an exporter."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry import trace

NAME = "mcp-assay"
_ENDPOINTS = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")


@contextmanager
def open_tracer() -> Iterator[trace.Tracer]:
    set_up = not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
    if set_up or not any(map(os.environ.get, _ENDPOINTS)):
        yield trace.get_tracer(NAME)
        return
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        logging.getLogger("mcp_assay").warning(
            "An OTLP endpoint is set, but no spans are sent: install mcp-assay's `tracing` extra."
        )
        yield trace.NoOpTracer()
        return
    service = {"service.name": os.environ.get("OTEL_SERVICE_NAME", NAME)}
    provider = TracerProvider(resource=Resource.create(service))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    try:
        yield provider.get_tracer(NAME)
    finally:
        provider.shutdown()
