//! The unrecorded requests before an open loop. They load the model, and show what the server takes and how it counts.

use hyper::Uri;

use super::exchange::{Probe, ProbeResult};
use super::filler::{Filler, SAMPLE_WORDS};
use crate::tools::show;

/// The least that OpenAI's Responses API takes.
const MAX_TOKENS: u32 = 16;

/// Leaves `ignore_eos` on unless the server refuses it.
pub(super) async fn first_request(probe: &mut Probe, uri: &Uri) -> ProbeResult {
    probe.ignore_eos = true;
    let result = send_sample(probe, uri, SAMPLE_WORDS[0]).await;
    if !matches!(result.record.status, Some(400 | 422)) {
        return result;
    }
    probe.ignore_eos = false;
    let result = send_sample(probe, uri, SAMPLE_WORDS[0]).await;
    if result.record.outcome.is_success() {
        show::remark("The server refuses ignore_eos, so replies may end early.");
    }
    result
}

pub(super) async fn calibrated_filler(probe: &Probe, uri: &Uri) -> Filler {
    let short = send_sample(probe, uri, SAMPLE_WORDS[0]).await;
    let long = send_sample(probe, uri, SAMPLE_WORDS[1]).await;
    let mut filler = Filler::new();
    filler.calibrate(&short.record, &long.record);
    filler
}

async fn send_sample(probe: &Probe, uri: &Uri, words: usize) -> ProbeResult {
    let probe = Probe { max_tokens: MAX_TOKENS, ..probe.clone() };
    probe.send(uri, &Filler::sample(words), 1, &mut |_| {}).await
}
