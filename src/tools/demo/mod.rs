//! `streamgauge demo`.

pub mod line;
pub mod users;
