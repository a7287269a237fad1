//! Sets what the proxy observed beside what the server reports.
//!
//! `scrape` parses `/metrics`, `window` subtracts one scrape from another, `pairing` knows which of a
//! server's figures match which of ours, and `checks` says when the two saw different traffic.
//! `requests` does the same job from a request log.

mod checks;
mod engine;
mod pairing;
mod requests;
mod row;
mod scrape;
pub mod view;
mod window;

use serde::Serialize;

pub use requests::{ByRequest, Pairs};
pub use scrape::Scrape;
pub use window::Window;

use checks::{Traffic, Warning};
use engine::Engine;
use row::Row;

/// The version of the JSON's shape. Keys may be added without changing it.
pub const COMPARISON_VERSION: u32 = 1;

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub v: u32,
    pub metrics: Option<Metrics>,
    pub requests: Option<ByRequest>,
}

#[derive(Debug, Serialize)]
pub struct Metrics {
    pub server: Engine,
    /// Whether the figures are differences of two scrapes, not totals since each process started.
    pub windowed: bool,
    /// Known only where the command itself waited.
    pub window_seconds: Option<f64>,
    pub rows: Vec<Row>,
    pub warnings: Vec<Warning>,
}

pub fn check_proxy(scrape: &Scrape) -> Result<(), String> {
    match Engine::recognise(scrape) {
        _ if scrape.has_prefix(pairing::PROXY) => Ok(()),
        Some(engine) => Err(format!("it has {}'s metrics, not streamgauge's; give it to --server", engine.title())),
        None => Err("it has no streamgauge_ metrics; use /metrics on the proxy's admin port, 9800 by default".into()),
    }
}

pub fn check_server(scrape: &Scrape) -> Result<(), String> {
    match Engine::recognise(scrape) {
        Some(_) => Ok(()),
        None if scrape.has_prefix(pairing::PROXY) => Err("it has streamgauge's metrics; give it to --proxy".into()),
        None => Err(engine::NOT_RECOGNISED.into()),
    }
}

impl Metrics {
    /// With `model`, only the series that are labelled with that name count.
    pub fn new(proxy: &Window, server: &Window, model: Option<&str>) -> Result<Self, String> {
        let engine = Engine::recognise(&server.after).ok_or(engine::NOT_RECOGNISED)?;
        let ours = proxy.select(pairing::PROXY, model.map(|model| ("model", model)));
        let theirs = server.select(engine.prefix(), engine.model_label().zip(model));
        ours.check_filter("the proxy")?;
        theirs.check_filter("the server")?;

        let traffic = Traffic::new(&ours);
        let mut rows = pairing::build(engine, &ours, &theirs, &traffic);
        let windowed = proxy.before.is_some();
        let mut warnings = checks::resets(proxy, server);
        if warnings.is_empty() {
            warnings.extend(checks::traffic(&rows, &traffic, engine.finished(&theirs), windowed));
            if warnings.iter().any(|warning| matches!(warning.kind, checks::Kind::Bypass | checks::Kind::OtherServer)) {
                // The counts show how far the two sides differ. Their times are of other requests.
                rows.iter_mut().filter(|row| !row.quantity.is_count()).for_each(Row::withhold_difference);
            }
        } else {
            rows.iter_mut().for_each(Row::withhold_difference);
        }
        warnings.extend(checks::skipped_lines(proxy, server));
        Ok(Self { server: engine, windowed, window_seconds: None, rows, warnings })
    }
}
