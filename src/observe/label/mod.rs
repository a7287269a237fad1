//! `--label NAME=SOURCE`: what an operator may name, and how a request's value for it is found.

mod private;
mod rule;
mod value;

pub use rule::{LabelError, LabelRule, LabelSource};
pub use value::{label_value, value_in_head};
