//! Where a record was made, which limits what can be concluded from it.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

/// What measured the request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    #[default]
    Proxy,
    Tap,
    Probe,
}

/// What is behind a proxy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Scope {
    /// One engine, all of whose requests pass through this proxy.
    Engine,
    /// Several engines, or one that also gets requests by another way.
    Pool,
}
