//! One `--label`, checked.

use std::str::FromStr;

use super::private::{holds_credential, holds_prompt};
use crate::observe::json::LONGEST_KEY;

/// The labels of our own series, those that Prometheus and its operator add, and the keys of `report --by`.
const TAKEN_NAMES: &[&str] = &[
    "model",
    "api",
    "stream",
    "outcome",
    "code",
    "source",
    "result",
    "phase",
    "reason",
    "version",
    "input",
    "le",
    "quantile",
    "vmrange",
    "job",
    "instance",
    "pod",
    "namespace",
    "container",
    "service",
    "endpoint",
    "alertname",
    "severity",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LabelRule {
    pub name: String,
    pub source: LabelSource,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LabelSource {
    /// In lower case.
    Header(String),
    Baggage(String),
    /// Keys with dots between them.
    Body(String),
    ApiKey,
    /// The same for every request. No flag gives this.
    Fixed(String),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum LabelError {
    #[error("write NAME=SOURCE, such as team=header:X-Team, team=baggage:team, user=body:user or key=api-key")]
    Syntax,
    #[error("a name is a letter and then letters, digits or _, such as cost_center")]
    Name,
    #[error("streamgauge or Prometheus has a label of that name; choose another, such as client_{0}")]
    TakenName(String),
    #[error("{0:?} is not a valid name for a header or a baggage entry")]
    Token(String),
    #[error("a body path is keys of up to {LONGEST_KEY} bytes with dots between, and no arrays, such as metadata.team")]
    Path,
    #[error("{0:?} may hold a credential; to tell API keys apart by their fingerprints, use the source api-key")]
    Credential(String),
    #[error("{0:?} holds the prompt, which is never recorded; use a field such as user or metadata.team")]
    Prompt(String),
    #[error("the body's {0:?} is measured already, and can't be a label too")]
    Measured(String),
    #[error("{0:?} has the name or the source of an earlier label; give each once")]
    Repeated(String),
}

impl FromStr for LabelRule {
    type Err = LabelError;

    fn from_str(text: &str) -> Result<Self, LabelError> {
        let (name, source) = text.split_once('=').ok_or(LabelError::Syntax)?;
        Ok(Self { name: parse_name(name.trim())?, source: source.trim().parse()? })
    }
}

impl FromStr for LabelSource {
    type Err = LabelError;

    fn from_str(text: &str) -> Result<Self, LabelError> {
        match text.split_once(':') {
            Some(("header", name)) => Ok(Self::Header(parse_token(name.trim())?.to_ascii_lowercase())),
            Some(("baggage", key)) => Ok(Self::Baggage(parse_token(key.trim())?)),
            Some(("body", path)) => Ok(Self::Body(parse_path(path.trim())?)),
            None if text == "api-key" => Ok(Self::ApiKey),
            _ => Err(LabelError::Syntax),
        }
    }
}

fn parse_name(name: &str) -> Result<String, LabelError> {
    let starts_well = name.starts_with(|first: char| first.is_ascii_alphabetic());
    if !starts_well || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return Err(LabelError::Name);
    }
    if TAKEN_NAMES.contains(&name) {
        return Err(LabelError::TakenName(name.into()));
    }
    Ok(name.into())
}

/// Header names and baggage keys are both HTTP tokens.
fn parse_token(token: &str) -> Result<String, LabelError> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    if token.is_empty() || !token.bytes().all(is_allowed) {
        return Err(LabelError::Token(token.into()));
    }
    if holds_credential(token) {
        return Err(LabelError::Credential(token.into()));
    }
    Ok(token.into())
}

fn parse_path(path: &str) -> Result<String, LabelError> {
    let top_level_key = path.split(['.', '[']).next().unwrap_or(path);
    if holds_prompt(top_level_key) {
        return Err(LabelError::Prompt(top_level_key.into()));
    }
    if path.contains(['[', ']']) || path.split('.').any(|key| key.is_empty() || key.len() > LONGEST_KEY) {
        return Err(LabelError::Path);
    }
    if holds_credential(path) {
        return Err(LabelError::Credential(path.into()));
    }
    Ok(path.into())
}
