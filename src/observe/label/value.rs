//! A label's value for one request: from a header, from W3C baggage, or the fingerprint of its API key.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;
use ring::digest::{SHA256, digest};

use super::rule::LabelSource;
use crate::observe::api::HeaderLookup;
use crate::record::{UNKNOWN_LABEL, is_control};

/// Anthropic's, Gemini's and Azure's. They go first, as `Authorization` beside one of them is a gateway's own.
const KEY_HEADERS: [&str; 3] = ["x-api-key", "x-goog-api-key", "api-key"];
const FINGERPRINT_BYTES: usize = 6;
const MAX_BYTES: usize = 128;

/// A client chooses the value, so it is made short and printable before anything keeps it.
pub fn label_value(found: &[u8]) -> String {
    let found = found.trim_ascii();
    if found.is_empty() {
        return UNKNOWN_LABEL.into();
    }
    let mut value = String::from_utf8_lossy(found).replace(is_control, "\u{fffd}");
    value.truncate(value.floor_char_boundary(MAX_BYTES));
    value.shrink_to_fit();
    value
}

/// A label from the body has no value yet, so it is unknown.
pub fn value_in_head<'a>(source: &LabelSource, header: HeaderLookup<'_, 'a>, query: Option<&'a str>) -> String {
    let found: Option<Cow<'_, [u8]>> = match source {
        LabelSource::Header(name) => header(name).map(|value| value.as_bytes().into()),
        LabelSource::Baggage(key) => header("baggage").and_then(|baggage| baggage_entry(baggage, key)),
        LabelSource::ApiKey => api_key(header, query).map(|key| fingerprint(&key).into_bytes().into()),
        LabelSource::Fixed(value) => return value.clone(),
        LabelSource::Body(_) => None,
    };
    label_value(&found.unwrap_or_default())
}

/// Reads `team=search%20eu;a-property, other=1`.
fn baggage_entry<'a>(baggage: &'a str, wanted: &str) -> Option<Cow<'a, [u8]>> {
    let mut entries = baggage.split(',').filter_map(|entry| entry.split(';').next()?.split_once('='));
    let (_, value) = entries.find(|(key, _)| key.trim() == wanted)?;
    Some(percent_decode_str(value).into())
}

fn api_key<'a>(header: HeaderLookup<'_, 'a>, query: Option<&'a str>) -> Option<Cow<'a, [u8]>> {
    let in_headers = KEY_HEADERS.into_iter().map(header).chain([header("authorization").and_then(bearer_token)]);
    if let Some(key) = in_headers.flatten().map(str::trim).find(|key| !key.is_empty()) {
        return Some(key.as_bytes().into());
    }
    let key = query?.split('&').filter_map(|pair| pair.strip_prefix("key=")).find(|key| !key.is_empty())?;
    Some(percent_decode_str(key).into())
}

/// Other schemes hold a password, which could be guessed from its hash, or a signature that is new each time.
fn bearer_token(authorization: &str) -> Option<&str> {
    let (scheme, token) = authorization.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token)
}

/// It has no salt, so that replicas agree and an operator can work it out with `sha256sum`.
fn fingerprint(key: &[u8]) -> String {
    digest(&SHA256, key).as_ref()[..FINGERPRINT_BYTES].iter().map(|byte| format!("{byte:02x}")).collect()
}
