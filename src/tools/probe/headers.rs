//! The headers of every request: the user's own, and the key as each API expects it.

use hyper::HeaderMap;
use hyper::header::{HeaderName, HeaderValue};

use super::Target;
use crate::observe::Api;

/// A header that is `given` replaces one of ours. No error repeats a header or a key.
pub fn headers(given: &[String], key: Option<String>, target: &Target) -> Result<HeaderMap, String> {
    let (mut headers, api) = (HeaderMap::new(), target.api);
    for header in given {
        let parsed = header.split_once(':').and_then(|(name, value)| {
            Some((name.trim().parse::<HeaderName>().ok()?, value.trim().parse::<HeaderValue>().ok()?))
        });
        let (name, value) = parsed.ok_or("--header: write it like 'X-Tenant: blue', on one line")?;
        headers.try_append(name, value).map_err(|_| "--header: there are too many")?;
    }
    let mut defaults = vec![("user-agent", concat!("streamgauge/", env!("CARGO_PKG_VERSION")).to_owned())];
    // llama.cpp closes a connection after a stream without saying so, and a request that crosses
    // the close is lost. Only a TLS handshake is slow enough to make reuse worth that risk.
    if !target.root.is_https() {
        defaults.push(("connection", "close".into()));
    }
    if api == Api::Messages {
        defaults.push(("anthropic-version", "2023-06-01".into()));
    }
    if let Some(key) = key {
        // Anthropic has a header of its own, but the servers that imitate it take a bearer token.
        defaults.extend((api != Api::Gemini).then(|| ("authorization", format!("Bearer {key}"))));
        defaults.extend((api == Api::Messages).then(|| ("x-api-key", key.clone())));
        defaults.extend((api == Api::Gemini).then_some(("x-goog-api-key", key)));
    }
    for (name, value) in defaults {
        let value = value.parse().map_err(|_| "--api-key-env: the key has characters that a header can't hold")?;
        headers.entry(HeaderName::from_static(name)).or_insert(value);
    }
    Ok(headers)
}
