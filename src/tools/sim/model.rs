//! The one model that the server has.

/// The model that the server lists, and answers as when a request names none.
pub const MODEL: &str = "sim";
