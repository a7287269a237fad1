//! The report for people, as text or as one self-contained HTML page.
//!
//! `document` puts the findings and the `verdict` on capacity first, then the `comparison` of groups, then each
//! model's `generation` and other `workloads`, and last the `terms`. `figures` says what `plot` draws.

mod axis;
mod comparison;
mod document;
mod figures;
mod generation;
mod outcomes;
mod plot;
mod terms;
mod verdict;
mod workloads;

pub use document::{html, text};
