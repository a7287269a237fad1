//! Why the server read a conversation's earlier turns again.

use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, IntoStaticStr, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CacheMiss {
    /// The client changed something that it had sent before.
    PromptChanged,
    /// Turns came between that we did not see.
    ServedElsewhere,
    /// The server had read it, and reports far less as cached.
    NotKept,
}

/// In the order in which a model reads them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum PromptPart {
    Tools,
    System,
    Messages,
    /// The one text of a plain completion.
    Prompt,
}
