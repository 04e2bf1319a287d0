"""OTLP's generated protobuf classes. Import them from here, which works under `-X lazy_imports=all` too."""

import importlib

# A generated module imports those that it builds on only for their side effects, so a lazy import of them never
# happens. Each is therefore loaded by a call, after those that it needs.
for _name in ("common.v1.common", "resource.v1.resource", "trace.v1.trace", "collector.trace.v1.trace_service"):
    importlib.import_module(f"opentelemetry.proto.{_name}_pb2")

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (  # noqa: E402
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope, KeyValue  # noqa: E402
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span, Status  # noqa: E402

__all__ = [
    "AnyValue",
    "ExportTraceServiceRequest",
    "ExportTraceServiceResponse",
    "InstrumentationScope",
    "KeyValue",
    "ResourceSpans",
    "ScopeSpans",
    "Span",
    "Status",
]
