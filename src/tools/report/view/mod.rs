//! The report for people, as text or as one self-contained HTML page.
//!
//! `document` puts the findings and the `verdict` on capacity first, and then each model's `sections`. `figures` says
//! what `plot` draws. With a baseline, the page is `baseline` instead. Either opens with the `gate`, if there is one.

mod baseline;
mod document;
mod figures;
mod gate;
mod plot;
mod sections;
mod verdict;

pub use baseline::baseline_page;
pub use document::{html, html_of, text};
pub use gate::in_brief;
