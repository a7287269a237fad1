//! Signs that the proxy and the server did not count the same traffic.

use serde::Serialize;

use super::census::Census;
use super::row::{Figure, Row};
use super::traffic::Traffic;
use super::window::Window;

/// Token counts may differ by this share, for markup that the server counts but never sends.
const TOKEN_TOLERANCE: f64 = 0.05;
/// vLLM counts each 30 seconds of audio as a request, so this allows an hour for each recording.
const MAX_PIECES_OF_AUDIO: f64 = 120.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum WarningKind {
    Reset,
    Bypass,
    OtherServer,
    NoTraffic,
    DamagedScrape,
}

#[derive(Clone, Debug, Serialize)]
pub struct Warning {
    pub kind: WarningKind,
    pub message: String,
}

fn sides<'a>(proxy: &'a Window, server: &'a Window) -> impl Iterator<Item = (&'static str, &'a Window)> {
    [("proxy", proxy), ("server", server)].into_iter()
}

pub(super) fn resets(proxy: &Window, server: &Window) -> Vec<Warning> {
    let warning = |(side, window): (&str, &Window)| {
        let message = format!(
            "The {side}'s counters were reset in the window: {}. It restarted, or the scrapes are of different \
             replicas or in the wrong order. Its figures are from the second scrape alone, so no differences are shown.",
            window.reset.as_ref()?
        );
        Some(Warning { kind: WarningKind::Reset, message })
    };
    sides(proxy, server).filter_map(warning).collect()
}

pub(super) fn skipped_lines(proxy: &Window, server: &Window) -> Vec<Warning> {
    let warning = |(side, window): (&str, &Window)| {
        let line = window.before.iter().chain([&window.after]).find_map(|scrape| scrape.damaged_lines.first())?;
        let message = format!("Line {line} of a scrape of the {side} is damaged, so figures may be missing or wrong.");
        Some(Warning { kind: WarningKind::DamagedScrape, message })
    };
    sides(proxy, server).filter_map(warning).collect()
}

/// How the two sides' counts of traffic compare.
pub(super) enum Agreement {
    /// Or nothing shows that they differ.
    Same,
    NoTraffic,
    /// The server counted more requests, but that may be from splitting the proxy's.
    SplitUnseen,
    Differ {
        unit: &'static str,
        observed: f64,
        reported: f64,
    },
}

impl Agreement {
    /// Without a `census`, tokens have to tell.
    pub fn judge(rows: &[Row], traffic: &Traffic, census: Option<&Census>) -> Self {
        let row = |quantity| rows.iter().find(|row| row.quantity == quantity);
        let (Some(input), Some(output)) = (row(Figure::InputTokens), row(Figure::OutputTokens)) else {
            return Self::Same;
        };
        let on_server = census.map(|census| census.seen).or(output.reported).unwrap_or(0.0);
        if traffic.ended + traffic.open == 0.0 && on_server == 0.0 {
            return Self::NoTraffic;
        }
        match census {
            Some(census) => Self::by_requests(census, traffic, input),
            None => Self::by_tokens(traffic, output),
        }
    }

    fn by_requests(census: &Census, traffic: &Traffic, input: &Row) -> Self {
        let unit = if census.has_split_requests { "sequences" } else { "requests" };
        if census.finished < *census.explained.start() {
            return Self::Differ { unit, observed: census.expected, reported: census.finished };
        }
        if census.seen <= *census.explained.end() {
            return Self::Same;
        }
        if census.seen <= census.explained.end() + traffic.audio * (MAX_PIECES_OF_AUDIO - 1.0) {
            return Self::SplitUnseen;
        }
        // A server may also cut a long text to embed into pieces, and count each. But a request that
        // bypassed the proxy would have brought tokens too.
        if traffic.pooling > 0.0 && input.difference == Some(0.0) {
            return Self::SplitUnseen;
        }
        Self::Differ { unit, observed: census.accepted, reported: census.seen }
    }

    fn by_tokens(traffic: &Traffic, output: &Row) -> Self {
        // A row has no difference when its two sides do not count the same thing.
        let (Some(observed), Some(reported), Some(_)) = (output.observed, output.reported, output.difference) else {
            return Self::Same;
        };
        // A request that was open or broke off may have any number of tokens on one side only.
        let unsettled = traffic.open + traffic.broken_off;
        if unsettled > 0.0 && traffic.with_tokens == 0.0 {
            return Self::Same;
        }
        let unsettled_tokens = 2.0 * unsettled * observed / traffic.with_tokens.max(1.0);
        let generation_requests = traffic.accepted.requests - traffic.pooling;
        let slack = observed * TOKEN_TOLERANCE + generation_requests + unsettled_tokens;
        if (reported - observed).abs() <= slack {
            return Self::Same;
        }
        Self::Differ { unit: "output tokens", observed, reported }
    }

    pub fn warning(&self, windowed: bool) -> Option<Warning> {
        match *self {
            Self::Same | Self::SplitUnseen => None,
            Self::NoTraffic => {
                let message = "Neither side counted a request. Send some traffic, or choose a longer window.".into();
                Some(Warning { kind: WarningKind::NoTraffic, message })
            }
            Self::Differ { unit, observed, reported } => {
                let (kind, cause, other_start) = if reported > observed {
                    (WarningKind::Bypass, "Some traffic bypassed the proxy", "the server")
                } else {
                    (WarningKind::OtherServer, "The proxy's upstream may not be this server alone", "the proxy")
                };
                let or =
                    if windowed { String::new() } else { format!(", or {other_start} has been running for longer") };
                let message = format!(
                    "{cause}{or}: the server counted {reported} {unit} and the proxy {observed}. The two sides' \
                     figures are not of the same requests."
                );
                Some(Warning { kind, message })
            }
        }
    }
}
