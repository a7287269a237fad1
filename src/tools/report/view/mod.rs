//! The report for people, as text or as one self-contained HTML page.
//!
//! `document` puts the findings and the `verdict` on capacity first, and then each model's `sections`. `figures` says
//! what `plot` draws. With a baseline, the page is `baseline` instead.

mod baseline;
mod document;
mod figures;
mod plot;
mod sections;
mod verdict;

pub use baseline::{baseline_page, headline};
pub use document::{html, html_of, text};
