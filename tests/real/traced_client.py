"""Sends one chat request inside a span of OpenTelemetry's SDK, and prints that span's id.

It runs in an environment of its own. Usage: traced_client.py PROXY_URL TRACES_URL
"""

import sys

import requests
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.propagate import inject
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(endpoint=sys.argv[2])))
with provider.get_tracer("client").start_as_current_span("ask-the-model") as span:
    headers: dict[str, str] = {}
    inject(headers)
    body = {"model": "sim", "messages": [{"content": "Hi"}], "max_tokens": 5, "stream": True}
    requests.post(f"{sys.argv[1]}/v1/chat/completions", json=body, headers=headers)
print(f"{span.get_span_context().span_id:016x}")
