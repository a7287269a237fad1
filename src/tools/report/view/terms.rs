//! What the report's words mean, for a reader who has only the report.

use crate::tools::report::builder::Report;

const ALWAYS: [&str; 6] = [
    "TTFT: time to first token, from a request's arrival to its first output.",
    "ITL: inter-token latency, one reply's mean time between tokens. Its longest gap is its longest pause.",
    "E2EL: end-to-end latency, from a request's arrival to its last output.",
    "System TPS: output tokens a second, of all users together.",
    "Concurrency: the requests open in one proxy when a request arrived. A replica is what is behind one proxy.",
    "p50, p95: half, and 95%, of the requests were at or below this.",
];
const PREFILL: &str = "Prefill: the server's reading of a prompt, which can pause other streams. \"Lost\" is the time \
                       that a group's streams were paused, and \"cost others\" the pauses that its prompts caused.";
const SLO: &str = "SLO: service level objective, the limits that a good request stays within.";

pub fn terms(report: &Report) -> Vec<String> {
    let mut terms = ALWAYS.to_vec();
    if report.all.interruptions.is_some() {
        terms.push(PREFILL);
    }
    if report.analysis.slo.is_some() {
        terms.push(SLO);
    }
    terms.into_iter().map(String::from).collect()
}
