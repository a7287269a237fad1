//! Signs that the proxy and the server did not count the same traffic.

use serde::Serialize;

use super::row::{Figure, Row};
use super::traffic::Traffic;
use super::window::Window;

/// Token counts may differ by this share, for markup that the server counts but never sends.
const TOKEN_TOLERANCE: f64 = 0.05;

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

/// `finished` is the server's count of requests, if it has one. Otherwise tokens have to tell.
pub(super) fn traffic(rows: &[Row], traffic: &Traffic, finished: Option<f64>, windowed: bool) -> Option<Warning> {
    let tokens = rows.iter().find(|row| row.quantity == Figure::OutputTokens)?;
    if traffic.ended + traffic.open == 0.0 && finished.or(tokens.reported).unwrap_or(0.0) == 0.0 {
        let message = "Neither side counted a request. Send some traffic, or choose a longer window.".into();
        return Some(Warning { kind: WarningKind::NoTraffic, message });
    }
    let (noun, observed, reported, allowed) = match finished {
        Some(finished) => (
            "requests",
            traffic.succeeded,
            finished,
            traffic.succeeded - traffic.open..=traffic.accepted + traffic.open,
        ),
        None => {
            // A row has no difference when its two sides do not count the same thing.
            tokens.difference?;
            let observed = tokens.observed?;
            let reported = tokens.reported?;
            // A request that was open or broke off may have any number of tokens on one side only.
            let unsettled = traffic.open + traffic.broken_off;
            if unsettled > 0.0 && traffic.with_tokens == 0.0 {
                return None;
            }
            let unsettled_tokens = 2.0 * unsettled * observed / traffic.with_tokens.max(1.0);
            let slack = observed * TOKEN_TOLERANCE + traffic.accepted + unsettled_tokens;
            ("output tokens", observed, reported, observed - slack..=observed + slack)
        }
    };
    if allowed.contains(&reported) {
        return None;
    }
    let (kind, cause, other_start) = if reported > observed {
        (WarningKind::Bypass, "Some traffic bypassed the proxy", "the server")
    } else {
        (WarningKind::OtherServer, "The proxy's upstream may not be this server alone", "the proxy")
    };
    let or = if windowed { String::new() } else { format!(", or {other_start} has been running for longer") };
    let message = format!(
        "{cause}{or}: the server counted {reported} {noun} and the proxy {observed}. The two sides' figures are not \
         of the same requests."
    );
    Some(Warning { kind, message })
}
