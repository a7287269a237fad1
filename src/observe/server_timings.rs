//! What a server says about its own speed, brought to one form.
//!
//! Servers start their clocks at different points. `docs/definitions.md` says what each includes.

use super::event::Event;
use super::field::Timing;
use crate::record::{ServerTimings, round_ms};

pub(super) fn from_event(event: &Event) -> Option<ServerTimings> {
    use Timing::*;
    if event.timings.is_empty() {
        return from_server_timing(str::from_utf8(&event.server_timing).ok()?);
    }
    let ms = |timing| event.timing(timing);
    let seconds = |timing| event.timing(timing).map(|seconds| seconds * 1e3);
    let nanoseconds = |timing| event.timing(timing).map(|nanoseconds| nanoseconds / 1e6);

    let queue = ms(QueueMs).or(seconds(QueueSeconds));
    let decode = ms(DecodeMs).or(nanoseconds(DecodeNanoseconds));
    let total = ms(TotalMs).or(seconds(TotalSeconds)).or(nanoseconds(TotalNanoseconds));
    let load = nanoseconds(LoadNanoseconds);
    let ttft = ms(TtftMs)
        .or(seconds(TtftSeconds))
        .or(ms(PrefillMs).map(|prefill| prefill + queue.unwrap_or(0.0)))
        // Ollama's total minus its decoding would include the queue, but also the work between
        // decoding steps, and so can lie after the real first token.
        .or(nanoseconds(PrefillNanoseconds).map(|prefill| prefill + load.unwrap_or(0.0)));
    // Ready-made rates divide by N on some builds and by N - 1 on others, so derive our own.
    let tokens = ms(DecodedTokens).or(event.usage.output.map(|tokens| tokens as f64));
    let itl = match tokens {
        Some(..=1.0) => None,
        _ => ms(ItlMs)
            .or(ms(DecodeRate).map(|rate| 1e3 / rate))
            .or(decode.zip(tokens).map(|(decode, tokens)| decode / (tokens - 1.0))),
    };
    timings(ttft, queue, itl, total.or(ttft.zip(decode).map(|(ttft, decode)| ttft + decode)), load)
}

/// TGI and TensorRT-LLM put the figures of a whole reply in its headers.
pub(super) fn from_headers<'a>(header: &dyn Fn(&str) -> Option<&'a str>) -> Option<ServerTimings> {
    let ms = |name| header(name)?.trim().parse().ok();
    timings(None, ms("x-queue-time"), None, ms("x-total-time"), None)
        .or_else(|| from_server_timing(header("server-timing")?))
}

/// Reads `server_ttft;dur=12.5, server_e2e;dur=80`.
fn from_server_timing(value: &str) -> Option<ServerTimings> {
    let ms = |name: &str| {
        value.split(',').find_map(|entry| {
            let mut parts = entry.split(';').map(str::trim);
            (parts.next()? == name).then(|| parts.find_map(|part| part.strip_prefix("dur=")?.parse().ok()))?
        })
    };
    timings(ms("server_ttft"), ms("server_queue"), None, ms("server_e2e"), None)
}

fn timings(
    ttft: Option<f64>,
    queue: Option<f64>,
    itl: Option<f64>,
    e2el: Option<f64>,
    load: Option<f64>,
) -> Option<ServerTimings> {
    let [ttft_ms, queue_ms, itl_ms, e2el_ms, load_ms] =
        [ttft, queue, itl, e2el, load].map(|ms| ms.map(round_ms).filter(|ms| ms.is_finite() && *ms >= 0.0));
    let timings = ServerTimings { ttft_ms, queue_ms, itl_ms, e2el_ms, load_ms };
    (timings != ServerTimings::default()).then_some(timings)
}
