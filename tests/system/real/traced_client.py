"""Sends one chat request inside a span of OpenTelemetry's SDK, and prints that span's id.

It runs in an environment of its own. Usage: traced_client.py PROXY_ADDRESS TRACES_URL
"""

# mypy: disable-error-code="import-not-found"

import json
import sys
from http.client import HTTPConnection

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.propagate import inject
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(endpoint=sys.argv[2])))
with provider.get_tracer("client").start_as_current_span("ask-the-model") as span:
    headers = {"Content-Type": "application/json"}
    inject(headers)
    body = {"model": "sim", "messages": [{"content": "Hi"}], "max_tokens": 5, "stream": True}
    body["stream_options"] = {"include_usage": True}
    proxy = HTTPConnection(sys.argv[1])
    proxy.request("POST", "/v1/chat/completions", json.dumps(body), headers)
    proxy.getresponse().read()
print(f"{span.get_span_context().span_id:016x}")
