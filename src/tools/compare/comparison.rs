//! The comparison of two sides' metrics, and the signs that they did not count the same traffic.
//!
//! A difference between two latencies means something only if both are of the same requests. So the counts are checked
//! first. A server that counted more than the proxy explains was bypassed, and one that counted fewer is not the proxy's
//! only upstream. llama.cpp counts no requests, so there the output tokens must agree to within about 5%.
//!
//! Where the counts differ, no latency gets a difference. After a reset, nothing does.

use std::collections::BTreeSet;

use serde::Serialize;

use super::counts::{ProxyCounts, SequenceCounts};
use super::engine::ServerKind;
use super::pairing;
use super::requests::ByRequest;
use super::row::{Figure, Row};
use super::scrape::{PROXY_PREFIX, ScrapeError};
use super::window::{Selection, Window};
use crate::support::text::terminal_safe;

/// The version of the JSON's shape. Keys may be added without changing it.
pub const COMPARISON_VERSION: u32 = 1;

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub v: u32,
    pub metrics: Option<ByMetrics>,
    pub requests: Option<ByRequest>,
}

#[derive(Debug, Serialize)]
pub struct ByMetrics {
    pub server: ServerKind,
    /// Whether the figures are differences of two scrapes, not totals since each process started.
    pub windowed: bool,
    /// Known only where the command itself waited.
    pub window_seconds: Option<f64>,
    pub rows: Vec<Row>,
    pub warnings: Vec<Warning>,
}

#[derive(Debug, thiserror::Error)]
pub enum SelectionError {
    #[error(transparent)]
    Scrape(#[from] ScrapeError),
    #[error("{}", terminal_safe(&format!("--model {model:?} is not among {whose}'s models, which are {models:?}")))]
    NoSuchModel { model: String, whose: &'static str, models: BTreeSet<String> },
}

fn check_has_model(selection: &Selection<'_>, whose: &'static str) -> Result<(), SelectionError> {
    let Some((label, model)) = selection.model else { return Ok(()) };
    let models = selection.window.after.label_values(label);
    if models.contains(model) {
        Ok(())
    } else {
        Err(SelectionError::NoSuchModel { model: model.into(), whose, models })
    }
}

const ADAPTERS: &str = "The server counts LoRA adapters and aliases under its one model's name, so all figures are \
                        of all the proxy's models.";
const SPLIT_BY_SERVER: &str =
    "The server counted more, and seems to have split requests in a way that the proxy can't see.";

impl ByMetrics {
    /// With `model`, only the series that are labelled with that name count, as far as the server tells names apart.
    pub fn new(proxy: &Window, server: &Window, model: Option<&str>) -> Result<Self, SelectionError> {
        let engine = server.after.engine.ok_or(ScrapeError::UnknownServer)?;
        if let Some(comparison) = model.and_then(|model| Self::with_adapters(engine, proxy, server, model)) {
            return Ok(comparison);
        }
        let ours = proxy.select(PROXY_PREFIX, model.map(|model| ("model", model)));
        let theirs = server.select(engine.prefix(), engine.model_label().zip(model));
        check_has_model(&ours, "the proxy")?;
        check_has_model(&theirs, "the server")?;
        Ok(Self::of_selections(engine, &ours, &theirs))
    }

    /// The proxy labels a request with the name that was asked for, and the server with its base model's. So
    /// where a server has one name, and has counted the proxy's other models too, `model` can't be picked out.
    fn with_adapters(engine: ServerKind, proxy: &Window, server: &Window, model: &str) -> Option<Self> {
        let server_models = server.after.label_values(engine.model_label()?);
        let is_known = server_models.contains(model) || proxy.after.label_values("model").contains(model);
        if server_models.len() != 1 || !is_known {
            return None;
        }
        let all = proxy.select(PROXY_PREFIX, None);
        let named = proxy.select(PROXY_PREFIX, Some(("model", model)));
        let seen = |selection| {
            let traffic = ProxyCounts::new(selection);
            traffic.accepted.requests + traffic.open
        };
        if server_models.contains(model) && seen(&named) == seen(&all) {
            return None;
        }
        let mut comparison = Self::of_selections(engine, &all, &server.select(engine.prefix(), None));
        if comparison.warnings.iter().any(|warning| warning.kind == WarningKind::OtherServer) {
            return None;
        }
        comparison.rows.first_mut()?.notes.push(ADAPTERS);
        Some(comparison)
    }

    fn of_selections(engine: ServerKind, ours: &Selection<'_>, theirs: &Selection<'_>) -> Self {
        let traffic = ProxyCounts::new(ours);
        let sequences = SequenceCounts::new(engine, &traffic, theirs);
        let mut rows = pairing::build(engine, ours, theirs, &traffic, sequences.as_ref());
        let windowed = ours.window.before.is_some();
        let mut warnings = resets(ours.window, theirs.window);
        if warnings.is_empty() {
            let agreement = Agreement::judge(&rows, &traffic, sequences.as_ref());
            warnings.extend(agreement.warning(theirs.window));
            withhold_incomparable(&mut rows, &agreement);
        } else {
            rows.iter_mut().for_each(Row::withhold_difference);
        }
        warnings.extend(skipped_lines(ours.window, theirs.window));
        Self { server: engine, windowed, window_seconds: None, rows, warnings }
    }
}

/// Where the two sides timed different things, only their counts can be compared.
fn withhold_incomparable(rows: &mut [Row], agreement: &Agreement) {
    for row in rows {
        match (agreement, row.quantity) {
            (Agreement::SplitByServer, Figure::Requests) => {
                row.withhold_difference();
                row.notes.push(SPLIT_BY_SERVER);
            }
            // The server may have counted a prompt once for each choice.
            (Agreement::SplitByServer, Figure::InputTokens | Figure::CachedTokens) if row.difference != Some(0.0) => {
                row.withhold_difference()
            }
            (Agreement::SplitByServer | Agreement::Differ { .. }, quantity) if !quantity.is_count() => {
                row.withhold_difference();
            }
            _ => {}
        }
    }
}

/// Token counts may differ by this share, for markup that the server counts but never sends.
const TOKEN_TOLERANCE: f64 = 0.05;
/// vLLM counts each 30 seconds of audio as a request, so this allows an hour for each recording.
const MAX_AUDIO_CHUNKS: f64 = 120.0;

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

fn resets(proxy: &Window, server: &Window) -> Vec<Warning> {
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

fn skipped_lines(proxy: &Window, server: &Window) -> Vec<Warning> {
    let warning = |(side, window): (&str, &Window)| {
        let line = window.before.iter().chain([&window.after]).find_map(|scrape| scrape.damaged_lines.first())?;
        let message = format!("Line {line} of a scrape of the {side} is damaged, so figures may be missing or wrong.");
        Some(Warning { kind: WarningKind::DamagedScrape, message })
    };
    sides(proxy, server).filter_map(warning).collect()
}

/// How the two sides' counts of traffic compare.
enum Agreement {
    /// Or nothing shows that they differ.
    Same,
    NoTraffic,
    /// The server counted more requests, but that may be from splitting the proxy's.
    SplitByServer,
    Differ {
        unit: &'static str,
        observed: f64,
        reported: f64,
    },
}

impl Agreement {
    /// Without a `sequences`, tokens have to tell.
    fn judge(rows: &[Row], traffic: &ProxyCounts, sequences: Option<&SequenceCounts>) -> Self {
        let row = |quantity| rows.iter().find(|row| row.quantity == quantity);
        let (Some(input), Some(output)) = (row(Figure::InputTokens), row(Figure::OutputTokens)) else {
            return Self::Same;
        };
        let on_server = sequences.map(|sequences| sequences.seen).or(output.reported).unwrap_or(0.0);
        if traffic.ended + traffic.open == 0.0 && on_server == 0.0 {
            return Self::NoTraffic;
        }
        match sequences {
            Some(sequences) => Self::by_requests(sequences, traffic, input),
            None => Self::by_tokens(traffic, output),
        }
    }

    fn by_requests(sequences: &SequenceCounts, traffic: &ProxyCounts, input: &Row) -> Self {
        let unit = if sequences.has_split_requests { "sequences" } else { "requests" };
        if sequences.finished < *sequences.explained.start() {
            return Self::Differ { unit, observed: sequences.expected, reported: sequences.finished };
        }
        if sequences.seen <= *sequences.explained.end() {
            return Self::Same;
        }
        if sequences.seen <= sequences.explained.end() + traffic.audio * (MAX_AUDIO_CHUNKS - 1.0) {
            return Self::SplitByServer;
        }
        // A server may also cut a long text to embed into pieces, and count each. But a request that
        // bypassed the proxy would have brought tokens too.
        if traffic.pooling > 0.0 && input.observed.is_some() && input.observed == input.reported {
            return Self::SplitByServer;
        }
        Self::Differ { unit, observed: sequences.accepted, reported: sequences.seen }
    }

    fn by_tokens(traffic: &ProxyCounts, output: &Row) -> Self {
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

    fn warning(&self, server: &Window) -> Option<Warning> {
        match *self {
            Self::Same | Self::SplitByServer => None,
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
                let mut or = String::new();
                if server.before.is_none() {
                    or += &format!(", or {other_start} has been running for longer");
                }
                if server.after.is_relayed {
                    or += ", or the server's counts lag, as Ray's do for some seconds after a request";
                }
                let message = format!(
                    "{cause}{or}: the server counted {reported} {unit} and the proxy {observed}. The two sides' \
                     figures are not of the same requests."
                );
                Some(Warning { kind, message })
            }
        }
    }
}
