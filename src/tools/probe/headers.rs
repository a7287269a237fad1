//! The headers of every request: the user's own, and the key as each API expects it.

use hyper::HeaderMap;
use hyper::header::{HeaderName, HeaderValue};

use super::error::ProbeError;
use super::target::Target;

/// A header that is `given` replaces one of ours. No error repeats a header or a key.
pub fn headers(given: &[String], key: Option<String>, target: &Target) -> Result<HeaderMap, ProbeError> {
    let mut headers = HeaderMap::new();
    for header in given {
        let parsed = header.split_once(':').and_then(|(name, value)| {
            Some((name.trim().parse::<HeaderName>().ok()?, value.trim().parse::<HeaderValue>().ok()?))
        });
        let (name, value) = parsed.ok_or(ProbeError::HeaderSyntax)?;
        headers.try_append(name, value).map_err(|_| ProbeError::TooManyHeaders)?;
    }
    let mut defaults = vec![("user-agent", concat!("streamgauge/", env!("CARGO_PKG_VERSION")).to_owned())];
    // llama.cpp closes a connection after a stream without saying so, and a request that crosses
    // the close is lost. Only a TLS handshake is slow enough to make reuse worth that risk.
    if !target.root.is_https() {
        defaults.push(("connection", "close".into()));
    }
    let spec = target.api.spec();
    defaults.extend(spec.headers.iter().map(|&(name, value)| (name, value.into())));
    if let Some(key) = key {
        defaults.extend(spec.key_headers.iter().map(|&(name, before)| (name, format!("{before}{key}"))));
    }
    for (name, value) in defaults {
        let value = value.parse().map_err(|_| ProbeError::KeySyntax)?;
        headers.entry(HeaderName::from_static(name)).or_insert(value);
    }
    Ok(headers)
}
