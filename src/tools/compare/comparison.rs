//! The result of a comparison, in the shape that `--json` has.

use std::collections::BTreeSet;

use serde::Serialize;

use super::census::Census;
use super::checks::{self, Agreement, Warning, WarningKind};
use super::engine::ServerKind;
use super::names::PROXY_PREFIX;
use super::pairing;
use super::requests::ByRequest;
use super::row::{Figure, Row};
use super::scrape::ScrapeError;
use super::traffic::Traffic;
use super::window::{Selection, Window};
use crate::support::text::plain;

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
    #[error("{}", plain(&format!("--model {model:?} is not among {whose}'s models, which are {models:?}")))]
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
const SPLIT_UNSEEN: &str =
    "The server counted more, and seems to have split requests in a way that the proxy can't see.";

impl ByMetrics {
    /// With `model`, only the series that are labelled with that name count, as far as the server tells names apart.
    pub fn new(proxy: &Window, server: &Window, model: Option<&str>) -> Result<Self, SelectionError> {
        let engine = server.after.engine().ok_or(ScrapeError::UnknownServer)?;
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
            let traffic = Traffic::new(selection);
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
        let traffic = Traffic::new(ours);
        let census = Census::new(engine, &traffic, theirs);
        let mut rows = pairing::build(engine, ours, theirs, &traffic, census.as_ref());
        let windowed = ours.window.before.is_some();
        let mut warnings = checks::resets(ours.window, theirs.window);
        if warnings.is_empty() {
            let agreement = Agreement::judge(&rows, &traffic, census.as_ref());
            warnings.extend(agreement.warning(windowed));
            withhold_unlike(&mut rows, &agreement);
        } else {
            rows.iter_mut().for_each(Row::withhold_difference);
        }
        warnings.extend(checks::skipped_lines(ours.window, theirs.window));
        Self { server: engine, windowed, window_seconds: None, rows, warnings }
    }
}

/// Where the two sides timed different things, only their counts can be compared.
fn withhold_unlike(rows: &mut [Row], agreement: &Agreement) {
    for row in rows {
        match (agreement, row.quantity) {
            (Agreement::SplitUnseen, Figure::Requests) => {
                row.withhold_difference();
                row.notes.push(SPLIT_UNSEEN);
            }
            // The server may have counted a prompt once for each choice.
            (Agreement::SplitUnseen, Figure::InputTokens) if row.difference != Some(0.0) => row.withhold_difference(),
            (Agreement::SplitUnseen | Agreement::Differ { .. }, quantity) if !quantity.is_count() => {
                row.withhold_difference();
            }
            _ => {}
        }
    }
}
