//! The report for people, as text or as one self-contained HTML page.
//!
//! `document` opens with one screen: the findings, the `headline` figures, the `verdict` on capacity, and a table of
//! `groups`. The details follow: the `cache`, the `front`, and each model's `sections`. `figures` says what `plot` draws.
//! With a baseline, the page is `baseline` instead, with its `conclusion`. Either opens with the `gate`, if there is one.

mod baseline;
mod cache;
mod cells;
mod conclusion;
mod document;
mod figures;
mod front;
mod gate;
mod groups;
mod headline;
mod plot;
mod sections;
mod verdict;

pub use baseline::baseline_page;
pub use document::{brief_text, html, html_of, text};
pub use gate::in_brief;
