//! The caller's place in a trace, from its W3C `traceparent` and `tracestate` headers.

use super::api::HeaderLookup;

/// The least that the specification asks us to carry.
const MAX_STATE_BYTES: usize = 512;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TraceContext {
    /// 32 hex digits.
    pub trace_id: String,
    /// 0 names no span.
    pub span_id: u64,
    pub flags: u8,
    pub state: String,
}

impl TraceContext {
    pub const SAMPLED: u8 = 1;

    /// `None` unless there is a well-formed `traceparent`.
    pub fn read(header: HeaderLookup<'_, '_>) -> Option<Self> {
        let is_hex = |part: &str, digits: usize| {
            part.len() == digits && part.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
        };
        let mut parts = header("traceparent")?.trim().split('-');
        let (version, trace, span, flags) = (parts.next()?, parts.next()?, parts.next()?, parts.next()?);
        let is_well_formed = is_hex(version, 2) && is_hex(trace, 32) && is_hex(span, 16) && is_hex(flags, 2);
        // The specification reserves version ff, and an id of all zeros.
        let is_reserved = version == "ff" || trace.bytes().all(|byte| byte == b'0');
        if !is_well_formed || is_reserved {
            return None;
        }
        Some(Self {
            trace_id: trace.into(),
            span_id: u64::from_str_radix(span, 16).ok()?,
            flags: u8::from_str_radix(flags, 16).ok()?,
            state: whole_entries(header("tracestate").unwrap_or_default()).into(),
        })
    }
}

/// As many of the first entries as fit.
fn whole_entries(mut state: &str) -> &str {
    while state.len() > MAX_STATE_BYTES {
        state = state.rsplit_once(',').map_or("", |(earlier, _)| earlier);
    }
    state.trim()
}
