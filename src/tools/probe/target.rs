//! Which API a URL means, and where its endpoint and its list of models are.

use hyper::Uri;

use crate::observe::{Api, Endpoint};
use crate::support::url::BaseUrl;

/// What a client library's base URL may end with.
const VERSIONS: [&str; 3] = ["/v1", "/v1beta", "/api"];

#[derive(Clone, Debug)]
pub struct Target {
    pub api: Api,
    /// The server, under the prefix that all of its paths have.
    pub root: BaseUrl,
    /// The whole path of the endpoint, if the user gave one.
    path: Option<String>,
    /// Empty, or starts with a question mark. It may hold a key, so it is never shown.
    query: String,
}

impl Target {
    /// With `exact`, the URL is the endpoint even if its path is not a known one.
    pub fn new(url: &str, api: Option<Api>, exact: bool) -> Result<Self, String> {
        let (address, query) = url.trim().split_at(url.trim().find('?').unwrap_or(url.trim().len()));
        let mut root: BaseUrl = address.parse::<BaseUrl>().map_err(|error| error.to_string())?;
        root.join(&format!("/{query}")).map_err(|_| "its query is not valid in a URL")?;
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
        self.path.is_none() && matches!(self.api, Api::Gemini | Api::Triton)
    }

    pub fn endpoint(&self, model: &str, stream: bool) -> Result<Uri, String> {
        let path =
            self.path.clone().unwrap_or_else(|| format!("{}{}", self.root.prefix, self.usual_path(model, stream)));
        let wants_sse = self.path.is_none() && self.api == Api::Gemini && stream;
        let sse = if wants_sse { [if self.query.is_empty() { "?" } else { "&" }, "alt=sse"] } else { [""; 2] };
        let server = BaseUrl { prefix: String::new(), ..self.root.clone() };
        let path = if path.is_empty() { "/" } else { &path };
        server
            .join(&format!("{path}{}{}", self.query, sse.concat()))
            .map_err(|_| format!("{model:?} can't be part of a URL"))
    }

    fn usual_path(&self, model: &str, stream: bool) -> String {
        let generate = if stream { "generate_stream" } else { "generate" };
        match self.api {
            Api::Chat => "/v1/chat/completions".into(),
            Api::Completions => "/v1/completions".into(),
            Api::Responses => "/v1/responses".into(),
            Api::Messages => "/v1/messages".into(),
            Api::Gemini if stream => format!("/v1beta/models/{model}:streamGenerateContent"),
            Api::Gemini => format!("/v1beta/models/{model}:generateContent"),
            Api::Ollama => "/api/chat".into(),
            Api::Tgi => format!("/{generate}"),
            Api::Sglang => "/generate".into(),
            Api::Llamacpp => "/completion".into(),
            Api::Triton => format!("/v2/models/{model}/{generate}"),
            Api::Delta => "/stream".into(),
        }
    }

    /// Where the server may list its models, in the order to try. Empty if the API takes no model.
    pub(super) fn model_lists(&self) -> Vec<Uri> {
        let paths: &[&str] = match self.api {
            Api::Tgi | Api::Sglang | Api::Llamacpp | Api::Delta => &[],
            Api::Ollama => &["/api/tags", "/v1/models"],
            Api::Gemini => &["/v1beta/models", "/v1/models"],
            _ => &["/v1/models", "/models"],
        };
        paths.iter().filter_map(|path| self.root.join(&format!("{path}{}", self.query)).ok()).collect()
    }
}
