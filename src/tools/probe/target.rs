//! Which API a URL means, and where its endpoint and its list of models are.

use hyper::Uri;

use super::error::ProbeError;
use crate::observe::{Api, Endpoint, Prompt};
use crate::support::url::BaseUrl;

/// What a client library's base URL may end with.
const VERSIONS: [&str; 3] = ["/v1", "/v1beta", "/api"];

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
        let (address, query) = url.trim().split_at(url.trim().find('?').unwrap_or(url.trim().len()));
        let mut root: BaseUrl = address.parse()?;
        root.join(&format!("/{query}")).map_err(|_| ProbeError::Query)?;
        let given = root.prefix.clone();
        let known = Endpoint::recognise(&given).map(|endpoint| endpoint.api);
        let known = known.or(given.ends_with("/stream").then_some(Api::Delta));
        let is_endpoint = exact || known.is_some();

        let mut prefix = given.as_str();
        if is_endpoint {
            let versioned = VERSIONS.iter().chain(&["/v2"]).filter_map(|version| given.rfind(&format!("{version}/")));
            prefix = &given[..versioned.max().or(given.rfind("/chat/")).or(given.rfind('/')).unwrap_or(0)];
        } else if let Some(shorter) = VERSIONS[..2].iter().find_map(|version| given.strip_suffix(version)) {
            prefix = shorter;
        }
        root.prefix = prefix.into();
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
        let (prefix, query) = (&self.root.prefix, &self.query);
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
