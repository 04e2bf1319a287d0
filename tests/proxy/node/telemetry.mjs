// Preloaded: sends the Vercel AI SDK's own spans to OTEL_EXPORTER_OTLP_ENDPOINT. INTEGRATION picks their spelling.
import * as integrations from "@ai-sdk/otel";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import { registerTelemetry } from "ai";

new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(new OTLPTraceExporter())] }).register();
registerTelemetry(new integrations[process.env.INTEGRATION]());
