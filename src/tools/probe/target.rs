//! Where requests go and with which headers: the API that a URL means, its endpoint, and its list of models.

use hyper::header::{HeaderName, HeaderValue};
use hyper::{HeaderMap, Uri};

use super::error::ProbeError;
use crate::observe::{Api, Endpoint, Prompt};
use crate::support::url::BaseUrl;

#[derive(Clone, Debug)]
pub struct Target {
    pub api: Api,
    /// The server, under the prefix that all of its paths have.
    pub root: BaseUrl,
    /// The whole path of the endpoint, if the user gave one.
    pub(super) path: Option<String>,
    /// Empty, or starts with a question mark. It may hold a key, so it is never shown.
    query: String,
}

impl Target {
    /// With `exact`, the URL is the endpoint even if its path is not a known one.
    pub fn new(url: &str, api: Option<Api>, exact: bool) -> Result<Self, ProbeError> {
        let url = url.trim();
        let (address, query) = url.split_at(url.find('?').unwrap_or(url.len()));
        let mut root: BaseUrl = address.parse()?;
        root.join(&format!("/{query}")).map_err(|_| ProbeError::Query)?;
        let given = root.prefix.clone();
        // TGI answers at `/` too, but a URL with no path is far more often a base.
        let known = if given.is_empty() { None } else { Endpoint::recognise(&given).map(|endpoint| endpoint.api) };
        let known = known.or(given.ends_with("/stream").then_some(Api::Delta));
        let is_endpoint = exact || known.is_some();

        root.prefix = if is_endpoint { prefix_of_endpoint(&given) } else { prefix_of_base(&given) }.into();
        // The path as it was written, since a server may insist on its last slash.
        let path = is_endpoint.then(|| if address.ends_with('/') { format!("{given}/") } else { given });
        Ok(Self { api: api.or(known).unwrap_or(Api::Chat), root, path, query: query.into() })
    }

    /// The model that the URL itself names.
    pub fn model(&self) -> Option<String> {
        Endpoint::new(self.api, self.path.as_ref()?).model
    }

    pub fn needs_model_in_path(&self) -> bool {
        let usual = self.api.sample(&Prompt { text: "", model: None, max_tokens: 1, stream: true, path: None });
        self.path.is_none() && Endpoint::new(self.api, &usual.path).model.is_some()
    }

    /// The URL that the user gave, or else the API's usual one for this prompt.
    pub fn endpoint(&self, prompt: &Prompt<'_>) -> Result<Uri, ProbeError> {
        let usual = self.api.sample(prompt);
        let prefix = &self.root.prefix;
        let query = &self.query;
        let target = match (self.path.as_deref(), usual.query) {
            (Some(""), _) => format!("/{query}"),
            (Some(path), _) => format!("{path}{query}"),
            (None, None) => format!("{prefix}{}{query}", usual.path),
            (None, Some(more)) if query.is_empty() => format!("{prefix}{}?{more}", usual.path),
            (None, Some(more)) => format!("{prefix}{}{query}&{more}", usual.path),
        };
        let server = BaseUrl { prefix: String::new(), ..self.root.clone() };
        server.join(&target).map_err(|_| ProbeError::ModelInPath(prompt.model_for_path().into()))
    }

    /// Where the server may list its models, in the order to try. Empty if the API takes no model.
    pub(super) fn model_lists(&self) -> Vec<Uri> {
        let paths = self.api.spec().model_lists.iter();
        paths.filter_map(|path| self.root.join(&format!("{path}{}", self.query)).ok()).collect()
    }
}

/// The part of an endpoint's path that comes before the API's own part.
fn prefix_of_endpoint(path: &str) -> &str {
    let version = ["/v1/", "/v1beta/", "/v2/", "/api/"].iter().filter_map(|version| path.rfind(version)).max();
    let end = path.rfind("/inference/v1/").or(version).or(path.rfind("/chat/")).or(path.rfind('/'));
    &path[..end.unwrap_or(0)]
}

/// Client libraries take a base URL that ends in a version. Each API's usual path has its own, so that one goes.
fn prefix_of_base(path: &str) -> &str {
    path.strip_suffix("/v1").or(path.strip_suffix("/v1beta")).unwrap_or(path)
}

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
    // The official clients ask for this. A hop that compresses a stream often holds it back, and the probe must see that.
    defaults.push(("accept-encoding", "gzip, deflate".into()));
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
