// Sends one call through the JSON ("http") or protobuf ("proto") exporter, and prints its trace id.
const { ROOT_CONTEXT, SpanKind, trace } = require("@opentelemetry/api");
const { resourceFromAttributes } = require("@opentelemetry/resources");
const { BasicTracerProvider, BatchSpanProcessor } = require("@opentelemetry/sdk-trace-base");

const [encoding, app] = process.argv.slice(2);
const { OTLPTraceExporter } = require(`@opentelemetry/exporter-trace-otlp-${encoding}`);
const provider = new BasicTracerProvider({
  resource: resourceFromAttributes({ "service.name": app }),
  spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter({ compression: "gzip" }))],
});
const tracer = provider.getTracer("shop");
const said = (role, content) => JSON.stringify([{ role, parts: [{ type: "text", content }] }]);

const root = tracer.startSpan("POST /checkout", { attributes: { "cart.total": 9.5 } });
const attributes = {
  "gen_ai.operation.name": "chat",
  "gen_ai.provider.name": "openai",
  "gen_ai.request.model": "gpt-4o",
  "gen_ai.response.model": "gpt-4o-mini-2024-07-18",
  "gen_ai.response.finish_reasons": ["stop"],
  "gen_ai.usage.input_tokens": 12,
  "gen_ai.usage.output_tokens": 3,
  "gen_ai.input.messages": said("user", "Say hello."),
  "gen_ai.output.messages": said("assistant", "Grüezi 👋"),
};
const inRoot = trace.setSpan(ROOT_CONTEXT, root);
tracer.startSpan("chat gpt-4o", { kind: SpanKind.CLIENT, attributes }, inRoot).end();
root.end();
provider.shutdown().then(() => console.log(root.spanContext().traceId));
