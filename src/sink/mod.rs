//! Where measurements go.

pub mod live;
pub mod prometheus;
