//! Gets one `tokenizer.json` from the local Hugging Face cache, or else from the Hub.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use hyper::header::{AUTHORIZATION, LOCATION, USER_AGENT};
use hyper::{Request, StatusCode, Uri};
use tokio::task::spawn_blocking;

use super::error::SearchError;
use super::vocabulary::Vocabulary;
use crate::support::client::Client;
use crate::support::secret::Secret;
use crate::support::tls::Trust;
use crate::support::url::BaseUrl;

const MAX_FILE_BYTES: usize = 128 << 20;
const MAX_REDIRECTS: usize = 8;
const TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Clone, Debug)]
pub struct Hub {
    home: Option<PathBuf>,
    cache: Option<PathBuf>,
    endpoint: String,
    token: Option<Secret>,
    offline: bool,
}

/// `name` or `owner/name`, in the Hub's alphabet. Such an id is safe in a path and in a URL.
pub(super) fn is_model_id(text: &str) -> bool {
    let is_name = |name: &str| {
        name.starts_with(|first: char| first.is_ascii_alphanumeric())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    };
    let is_file = [".json", ".gguf", ".model"].iter().any(|ending| text.ends_with(ending));
    text.len() <= 200 && text.split('/').count() <= 2 && text.split('/').all(is_name) && !is_file
}

impl Hub {
    /// Reads the variables that Hugging Face's own clients read.
    pub fn from_env(variable: impl Fn(&str) -> Option<String>) -> Self {
        let variable = |name| variable(name).filter(|value| !value.is_empty());
        let path = |name| variable(name).map(PathBuf::from);
        let caches = path("XDG_CACHE_HOME").or_else(|| Some(path("HOME")?.join(".cache")));
        let home = path("HF_HOME").or_else(|| Some(caches?.join("huggingface")));
        let in_home = |name| Some(home.as_ref()?.join(name));
        let token = variable("HF_TOKEN")
            .or_else(|| fs::read_to_string(path("HF_TOKEN_PATH").or_else(|| in_home("token"))?).ok());
        Self {
            cache: path("HF_HUB_CACHE").or_else(|| in_home("hub")),
            endpoint: variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into()),
            token: token.map(|token| Secret(token.trim().into())),
            offline: variable("HF_HUB_OFFLINE")
                .is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase())),
            home,
        }
    }

    /// `id` must have passed `is_model_id`.
    pub(super) async fn load(&self, id: &str) -> Result<Vocabulary, SearchError> {
        let folder = format!("models--{}", id.replace('/', "--"));
        // A model server may share the cache and would be confused by a model with one file, so we
        // keep our downloads in a folder of our own.
        let own_copy = self.home.as_ref().map(|home| home.join("streamgauge").join(&folder).join("tokenizer.json"));
        for file in [self.cached(&folder), own_copy.clone()].into_iter().flatten() {
            if let Ok(Ok(vocabulary)) = spawn_blocking(move || Vocabulary::load(&file)).await {
                return Ok(vocabulary);
            }
        }
        if self.offline {
            return Err(SearchError::HubOffline(id.into()));
        }
        let json = self.download(id).await?;
        spawn_blocking(move || {
            let vocabulary = Vocabulary::parse(&json).map_err(SearchError::HubFile)?;
            if let Some(own_copy) = own_copy {
                // If it can't be saved, the only cost is that the next start downloads it again.
                let _ = save(&own_copy, &json);
            }
            Ok(vocabulary)
        })
        .await?
    }

    fn cached(&self, folder: &str) -> Option<PathBuf> {
        let repository = self.cache.as_ref()?.join(folder);
        let commit = fs::read_to_string(repository.join("refs/main")).ok()?;
        Some(repository.join("snapshots").join(commit.trim()).join("tokenizer.json"))
    }

    async fn download(&self, id: &str) -> Result<Bytes, SearchError> {
        let endpoint: Box<BaseUrl> = Box::new(self.endpoint.parse().map_err(SearchError::HubEndpoint)?);
        let client = client_for(&endpoint)?;
        let path = format!("/{id}/resolve/main/tokenizer.json");
        let mut uri = endpoint.join(&path).map_err(|_| SearchError::UnusableInRequest("the model id"))?;
        for _ in 0..=MAX_REDIRECTS {
            let response = match client.fetch(self.request(&uri, &endpoint)?, MAX_FILE_BYTES, TIMEOUT).await {
                Ok(response) => response,
                Err(error) => return Err(SearchError::HubUnreachable { endpoint, error }),
            };
            match response.status() {
                StatusCode::OK => return Ok(response.into_body()),
                status if status.is_redirection() => {
                    let location = response.headers().get(LOCATION).and_then(|location| location.to_str().ok());
                    let target = location.and_then(|location| resolve_redirect(&uri, location));
                    uri = target.ok_or(SearchError::UnusableInRequest("the Hub's redirect"))?;
                }
                status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
                    return Err(SearchError::HubDenied { endpoint, status, id: id.into() });
                }
                status => return Err(SearchError::HubStatus { endpoint, status, id: id.into() }),
            }
        }
        Err(SearchError::HubRedirects(endpoint))
    }

    /// The Hub redirects to storage on other hosts, which must not see the token.
    fn request(&self, uri: &Uri, endpoint: &BaseUrl) -> Result<Request<Bytes>, SearchError> {
        let mut request = Request::get(uri).header(USER_AGENT, concat!("streamgauge/", env!("CARGO_PKG_VERSION")));
        let is_at_endpoint = uri.scheme() == Some(&endpoint.scheme) && uri.authority() == Some(&endpoint.authority);
        if is_at_endpoint && let Some(token) = &self.token {
            request = request.header(AUTHORIZATION, format!("Bearer {}", token.0));
        }
        request.body(Bytes::new()).map_err(|_| SearchError::UnusableInRequest("HF_TOKEN"))
    }
}

/// An `http` endpoint may redirect to `https`, so it gets the system's certificates too. But it must
/// still work on a system that has none.
fn client_for(endpoint: &BaseUrl) -> Result<Client, SearchError> {
    match Client::new(Trust::System) {
        Err(_) if !endpoint.is_https() => Client::new(Trust::Nobody).map_err(SearchError::HubTrust),
        client => client.map_err(SearchError::HubTrust),
    }
}

/// Resolves a `Location`, which may be relative. It never leads from `https` to `http`.
fn resolve_redirect(from: &Uri, location: &str) -> Option<Uri> {
    let scheme = from.scheme_str()?;
    let authority = from.authority()?;
    if location.starts_with("http://") && scheme != "http" {
        return None;
    }
    let target = if location.starts_with("https://") || location.starts_with("http://") {
        location.to_owned()
    } else if location.starts_with("//") {
        format!("{scheme}:{location}")
    } else if location.starts_with('/') {
        format!("{scheme}://{authority}{location}")
    } else {
        let (folder, _) = from.path().rsplit_once('/')?;
        format!("{scheme}://{authority}{folder}/{location}")
    };
    target.parse().ok()
}

/// Other replicas may share the folder, so the file is written under another name and then renamed.
fn save(file: &Path, json: &[u8]) -> std::io::Result<()> {
    fs::create_dir_all(file.with_file_name(""))?;
    let partial = file.with_extension(format!("{:x}", fastrand::u64(..)));
    let saved = fs::write(&partial, json).and_then(|()| fs::rename(&partial, file));
    if saved.is_err() {
        let _ = fs::remove_file(&partial);
    }
    saved
}
