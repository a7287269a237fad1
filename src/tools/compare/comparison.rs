//! The result of a comparison, in the shape that `--json` has.

use std::collections::BTreeSet;

use serde::Serialize;

use super::checks::{self, Warning, WarningKind};
use super::engine::ServerKind;
use super::names::PROXY_PREFIX;
use super::pairing;
use super::requests::ByRequest;
use super::row::Row;
use super::scrape::ScrapeError;
use super::traffic::{Traffic, finished_requests};
use super::window::{Selection, Window};
use crate::tools::show::plain;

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

impl ByMetrics {
    /// With `model`, only the series that are labelled with that name count.
    pub fn new(proxy: &Window, server: &Window, model: Option<&str>) -> Result<Self, SelectionError> {
        let engine = server.after.engine().ok_or(ScrapeError::UnknownServer)?;
        let ours = proxy.select(PROXY_PREFIX, model.map(|model| ("model", model)));
        let theirs = server.select(engine.prefix(), engine.model_label().zip(model));
        check_has_model(&ours, "the proxy")?;
        check_has_model(&theirs, "the server")?;

        let traffic = Traffic::new(&ours);
        let mut rows = pairing::build(engine, &ours, &theirs, &traffic);
        let windowed = proxy.before.is_some();
        let mut warnings = checks::resets(proxy, server);
        if warnings.is_empty() {
            warnings.extend(checks::traffic(&rows, &traffic, finished_requests(engine, &theirs), windowed));
            if warnings.iter().any(|warning| matches!(warning.kind, WarningKind::Bypass | WarningKind::OtherServer)) {
                // The two sides timed different requests, so only their counts can be compared.
                rows.iter_mut().filter(|row| !row.quantity.is_count()).for_each(Row::withhold_difference);
            }
        } else {
            rows.iter_mut().for_each(Row::withhold_difference);
        }
        warnings.extend(checks::skipped_lines(proxy, server));
        Ok(Self { server: engine, windowed, window_seconds: None, rows, warnings })
    }
}
