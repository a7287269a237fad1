//! What the flags say about tokenizers.

use std::str::FromStr;

use crate::support::client::Origin;
use crate::support::secret::Secret;

#[derive(Clone, Debug)]
pub struct Settings {
    pub tokenizers: Vec<TokenizerSetting>,
    /// Whom `auto` asks, and with which API key.
    pub upstream: Origin,
    pub key: Option<Secret>,
}

/// `[MODEL=]SOURCE`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TokenizerSetting {
    pub model: Option<String>,
    pub source: String,
}

impl FromStr for TokenizerSetting {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (model, source) = text.split_once('=').map_or((None, text), |(model, source)| (Some(model), source));
        if source.is_empty() || model == Some("") {
            return Err(
                "write SOURCE or MODEL=SOURCE, where SOURCE is a file, a folder, a Hugging Face model id or auto"
                    .into(),
            );
        }
        Ok(Self { model: model.map(Into::into), source: source.into() })
    }
}
