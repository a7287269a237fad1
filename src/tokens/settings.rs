//! What the flags say about tokenizers.

use std::path::Path;
use std::str::FromStr;

use crate::support::client::Origin;
use crate::support::secret::Secret;

#[derive(Clone, Debug)]
pub struct Settings {
    pub tokenizers: Vec<TokenizerSetting>,
    /// Whether a local file that is missing or bad is waited for. Otherwise it stops the start.
    pub is_optional: bool,
    /// The engine that `auto` asks.
    pub upstream: Origin,
    /// The API key for those requests.
    pub key: Option<Secret>,
}

/// `[MODEL=]SOURCE`. A path may hold `=`, and a model's name may be a path. So text is taken whole if it is a path
/// that exists, and `=SOURCE` says the same of one that does not exist yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TokenizerSetting {
    pub model: Option<String>,
    pub source: String,
}

#[derive(Debug, thiserror::Error)]
#[error("write SOURCE or MODEL=SOURCE, where SOURCE is a file, a folder, a Hugging Face model id or auto")]
pub struct TokenizerSettingError;

impl FromStr for TokenizerSetting {
    type Err = TokenizerSettingError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (model, source) = match text.split_once('=') {
            Some(("", source)) => (None, source),
            Some((model, source)) if !Path::new(text).exists() => (Some(model), source),
            _ => (None, text),
        };
        if source.is_empty() {
            return Err(TokenizerSettingError);
        }
        Ok(Self { model: model.map(Into::into), source: source.into() })
    }
}
