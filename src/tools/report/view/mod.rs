//! The report for people, as text or as one self-contained HTML page.
//!
//! `document` puts the findings and the `verdict` on capacity first, then the `comparison` of groups, then each
//! model's `generation` and other `workloads`, and last the `terms`. `figures` says what `plot` draws.
//! With a baseline, the page is `baseline` instead. Either opens with the `gate`, if there is one.

mod axis;
mod baseline;
mod comparison;
mod difference;
mod document;
mod figures;
mod gate;
mod generation;
mod outcomes;
mod plot;
mod terms;
mod verdict;
mod workloads;

pub use baseline::baseline_page;
pub use document::{html, html_of, text};
pub use gate::headline;
