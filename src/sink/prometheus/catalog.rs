//! The histograms: their names, help and classic bucket edges.

use std::sync::Arc;

use super::histogram::Layout;
use super::settings::Buckets;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    Ttft,
    FirstAnswer,
    Itl,
    EventGap,
    E2el,
    Completion,
    Headers,
    TokensPerSecond,
    OutputTokens,
    ServerTtft,
    ServerItl,
    TtftResidual,
}

// Each list holds all of vLLM's edges for the same quantity, so that the two compare at equal `le`.
const WAIT: &[f64] = &[
    0.001, 0.005, 0.01, 0.02, 0.03, 0.04, 0.05, 0.06, 0.08, 0.1, 0.15, 0.2, 0.25, 0.35, 0.5, 0.75, 1.0, 1.5, 2.0, 2.5,
    3.5, 5.0, 7.5, 10.0, 15.0, 20.0, 30.0, 40.0, 60.0, 80.0, 160.0, 320.0, 640.0, 1280.0, 2560.0,
];
const PACE: &[f64] = &[
    0.0005, 0.001, 0.0015, 0.002, 0.003, 0.004, 0.005, 0.0075, 0.01, 0.0125, 0.015, 0.02, 0.025, 0.03, 0.04, 0.05,
    0.06, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1.0, 1.5, 2.5, 5.0, 7.5, 10.0, 20.0, 40.0, 80.0,
];
const WHOLE: &[f64] = &[
    0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 1.0, 1.5, 2.0, 2.5, 3.5, 5.0, 7.5, 10.0, 15.0,
    20.0, 30.0, 40.0, 50.0, 60.0, 90.0, 120.0, 180.0, 240.0, 360.0, 480.0, 720.0, 960.0, 1440.0, 1920.0, 3840.0,
    7680.0,
];
const RATE: &[f64] = &[
    0.1, 0.5, 1.0, 2.0, 3.0, 5.0, 7.5, 10.0, 15.0, 20.0, 25.0, 30.0, 40.0, 50.0, 60.0, 80.0, 100.0, 125.0, 150.0,
    200.0, 300.0, 500.0, 750.0, 1000.0, 2000.0, 5000.0,
];
const TOKENS: &[f64] = &[1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0, 200.0, 500.0, 1e3, 2e3, 5e3, 1e4, 2e4, 5e4, 1e5, 2e5];

impl Quantity {
    pub const ALL: [Self; 12] = [
        Self::Ttft,
        Self::FirstAnswer,
        Self::Itl,
        Self::EventGap,
        Self::E2el,
        Self::Completion,
        Self::Headers,
        Self::TokensPerSecond,
        Self::OutputTokens,
        Self::ServerTtft,
        Self::ServerItl,
        Self::TtftResidual,
    ];

    /// Name, default edges and help.
    fn entry(self) -> (&'static str, &'static [f64], &'static str) {
        match self {
            Self::Ttft => ("ttft_seconds", WAIT, "Time from a request's arrival to its first output"),
            Self::FirstAnswer => ("first_answer_seconds", WAIT, "Time to the first output that is not reasoning"),
            Self::Itl => ("itl_seconds", PACE, "Mean time between the output tokens of one completed stream"),
            Self::EventGap => ("event_gap_seconds", PACE, "Time between two output events of one choice"),
            Self::E2el => ("e2el_seconds", WHOLE, "Time to the last output of a completed request"),
            Self::Completion => ("completion_seconds", WHOLE, "Time to the done signal"),
            Self::Headers => ("headers_seconds", WAIT, "Time to the head of the response"),
            Self::TokensPerSecond => ("tokens_per_second", RATE, "One completed request's output tokens over its E2EL"),
            Self::OutputTokens => ("request_output_tokens", TOKENS, "Output tokens of one request"),
            Self::ServerTtft => ("server_ttft_seconds", WAIT, "TTFT as the server reports it in the reply"),
            Self::ServerItl => ("server_itl_seconds", PACE, "ITL as the server reports it in the reply"),
            Self::TtftResidual => {
                ("ttft_residual_seconds", WAIT, "Observed minus reported TTFT of one request, at least 0")
            }
        }
    }

    pub fn name(self) -> &'static str {
        self.entry().0
    }

    pub fn help(self) -> &'static str {
        self.entry().2
    }

    pub fn has_stream_label(self) -> bool {
        matches!(self, Self::E2el | Self::Completion | Self::Headers | Self::TokensPerSecond | Self::OutputTokens)
    }

    /// The prefix and `_seconds` may be left out.
    fn named(name: &str) -> Option<Self> {
        let name = name.strip_prefix("streamgauge_").unwrap_or(name);
        Self::ALL
            .into_iter()
            .find(|quantity| quantity.name() == name || quantity.name().strip_suffix("_seconds") == Some(name))
    }
}

/// One layout for each `Quantity`, with the user's edges in place of the defaults.
pub fn layouts(custom: &[Buckets]) -> Result<[Arc<Layout>; Quantity::ALL.len()], String> {
    let mut edges = Quantity::ALL.map(|quantity| quantity.entry().1);
    for buckets in custom {
        let unknown = || {
            format!(
                "{:?} is not a histogram; use one of {}",
                buckets.metric,
                Quantity::ALL.map(Quantity::name).join(", ")
            )
        };
        edges[Quantity::named(&buckets.metric).ok_or_else(unknown)? as usize] = &buckets.edges;
    }
    Ok(edges.map(|edges| Arc::new(Layout::new(edges))))
}
