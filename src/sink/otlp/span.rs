//! A record as a span, under the GenAI conventions.

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::span::{Event, SpanKind};
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span, SpanFlags, Status};
use prost::Message;

use super::attributes::{Attributes, scope};
use super::protocol::{FULL_PAYLOAD_BYTES, OtlpPayload};
use crate::metrics::gen_ai::{operation_name, provider_name};
use crate::observe::{Api, TraceContext};
use crate::record::{Outcome, Record, is_control, rfc3339};
use crate::support::url::BaseUrl;

/// A request that has ended, and its place in a trace.
pub(super) struct SampledRequest {
    pub record: Record,
    pub api: Api,
    pub trace_id: u128,
    pub caller: Option<TraceContext>,
}

pub(super) struct SpanEncoder {
    pub resource: Resource,
    pub upstream: BaseUrl,
}

impl SpanEncoder {
    /// Takes requests until the payload is full. `None` if there are none left.
    pub fn next_payload(&self, requests: &mut impl Iterator<Item = SampledRequest>) -> Option<OtlpPayload> {
        let mut spans = Vec::new();
        let mut bytes = 0;
        while bytes < FULL_PAYLOAD_BYTES
            && let Some(request) = requests.next()
        {
            let span = self.span(request);
            bytes += span.encoded_len();
            spans.push(span);
        }
        if spans.is_empty() {
            return None;
        }
        let items = spans.len() as u64;
        let scope_spans = vec![ScopeSpans { scope: Some(scope()), spans, ..Default::default() }];
        let spans = ResourceSpans { resource: Some(self.resource.clone()), scope_spans, ..Default::default() };
        Some(OtlpPayload { message: ExportTraceServiceRequest { resource_spans: vec![spans] }.encode_to_vec(), items })
    }

    fn span(&self, SampledRequest { mut record, api, trace_id, caller }: SampledRequest) -> Span {
        // A peer chose these. Viewers print them as they are, and PostgreSQL, behind some, can't store a NUL.
        for text in [&mut record.model, &mut record.response_id, &mut record.finish_reason].into_iter().flatten() {
            *text = text.replace(is_control, "\u{fffd}");
        }
        let nanos = |ms| record.epoch_micros(ms).saturating_mul(1000);
        let event =
            |name: &str, ms| Some(Event { name: name.into(), time_unix_nano: nanos(ms?), ..Default::default() });
        let events = [event("first_output", record.ttft_ms), event("last_output", record.last_output_ms)];
        let operation = operation_name(api);
        let id = record.id.as_deref().and_then(|id| u64::from_str_radix(id, 16).ok()).unwrap_or_default();

        let mut attributes = conventional_attributes(&record, api);
        attributes.text("server.address", Some(self.upstream.host()));
        attributes.count("server.port", Some(self.upstream.port().into()));
        add_own_attributes(&mut attributes, &record);

        let mut span = Span {
            trace_id: trace_id.to_be_bytes().into(),
            span_id: id.to_be_bytes().into(),
            flags: u32::from(TraceContext::SAMPLED) | SpanFlags::ContextHasIsRemoteMask as u32,
            name: record.model.as_ref().map_or_else(|| operation.into(), |model| format!("{operation} {model}")),
            // The conventions define no span for a server, and to the upstream we are the client.
            kind: SpanKind::Client.into(),
            start_time_unix_nano: nanos(0.0),
            end_time_unix_nano: nanos(record.duration_ms),
            attributes: attributes.0,
            events: events.into_iter().flatten().collect(),
            status: status(&record),
            ..Default::default()
        };
        if let Some(caller) = caller {
            span.parent_span_id = caller.span_id.to_be_bytes().into();
            span.flags |= u32::from(caller.flags) | SpanFlags::ContextIsRemoteMask as u32;
            span.trace_state = caller.state;
        }
        span
    }
}

fn conventional_attributes(record: &Record, api: Api) -> Attributes {
    let mut attributes = Attributes::default();
    attributes.text("gen_ai.operation.name", Some(operation_name(api)));
    attributes.text("gen_ai.provider.name", Some(provider_name(api)));
    attributes.text("gen_ai.request.model", record.model.as_deref());
    attributes.boolean("gen_ai.request.stream", record.stream);
    attributes.text("gen_ai.response.id", record.response_id.as_deref());
    attributes.list_of_one("gen_ai.response.finish_reasons", record.finish_reason.as_deref());
    attributes.count("gen_ai.usage.input_tokens", record.input_tokens);
    attributes.count("gen_ai.usage.output_tokens", record.output_tokens);
    attributes.count("gen_ai.usage.cache_read.input_tokens", record.cached_tokens);
    attributes.count("http.response.status_code", record.status.map(u64::from));
    attributes.text("error.type", error_type(record));
    // The conventions' time to the first chunk counts a chunk with no output, so it is not TTFT. Langfuse reads this.
    let first_output = record.ttft_ms.map(|ms| rfc3339::format_micros(record.epoch_micros(ms)));
    attributes.text("langfuse.observation.completion_start_time", first_output.as_deref());
    attributes
}

/// Each is named after the record's key.
fn add_own_attributes(attributes: &mut Attributes, record: &Record) {
    attributes.text("streamgauge.api", Some(&record.api));
    attributes.text("streamgauge.outcome", Some(record.outcome.name()));
    attributes.text("streamgauge.cause", record.cause.map(|cause| cause.to_string()).as_deref());
    attributes.number("streamgauge.ttft_ms", record.ttft_ms);
    attributes.number("streamgauge.itl_ms", record.itl_ms);
    attributes.number("streamgauge.e2el_ms", record.e2el_ms);
    attributes.number("streamgauge.tokens_per_second", record.tokens_per_second);
    attributes.number("streamgauge.longest_gap_ms", record.longest_gap_ms);
    attributes.count("streamgauge.concurrency", Some(record.concurrency).filter(|&open| open > 0));
    attributes.number("streamgauge.interrupted_ms", record.interrupted_ms);
    attributes.text("streamgauge.interrupted_by", record.interrupted_by.as_deref());
    attributes.number("streamgauge.interrupted_others_ms", record.interrupted_others_ms);
    attributes.text("streamgauge.conversation", record.conversation.as_deref());
    attributes.text("streamgauge.continues", record.continues.as_deref());
    attributes.text("streamgauge.repeats", record.repeats.as_deref());
    attributes.count("streamgauge.prompt_bytes", record.prompt_bytes);
    attributes.number("streamgauge.reusable_share", record.reusable_share);
    attributes.text("streamgauge.reuses", record.reuses.as_deref());
    attributes.text("streamgauge.cache_miss", record.cache_miss.map(Into::into));
    attributes.text("streamgauge.changed_part", record.changed_part.map(Into::into));
    attributes.number("streamgauge.reread_share", record.reread_share);
    if record.prefill_only {
        attributes.boolean("streamgauge.prefill_only", true);
    }
    for (name, value) in &record.labels {
        attributes.text(&format!("streamgauge.labels.{name}"), Some(value));
    }
}

/// The conventions want a refusal to be an error of a client's span, as ours is, whoever was at fault. So one that is
/// not the server's failure gets a type of its own. To them, a redirect and a caller that left are no errors at all.
fn error_type(record: &Record) -> Option<&'static str> {
    if record.is_failure() {
        return Some(record.outcome.name());
    }
    let is_refused = record.outcome != Outcome::Cancelled && !matches!(record.status, Some(300..400));
    (is_refused && record.is_callers_fault()).then_some("caller_error")
}

fn status(record: &Record) -> Option<Status> {
    let error = error_type(record)?;
    let message = record.cause.map_or_else(|| error.into(), |cause| format!("{error}: {cause}"));
    Some(Status { code: StatusCode::Error.into(), message })
}
