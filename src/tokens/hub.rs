//! Gets one `tokenizer.json` from the local Hugging Face cache, or else from the Hub.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use hyper::header::{AUTHORIZATION, LOCATION, USER_AGENT};
use hyper::{Request, StatusCode, Uri};

use super::{Miss, Vocabulary, blocking};
use crate::support::client::Client;
use crate::support::secret::Secret;
use crate::support::tls::Trust;
use crate::support::url::BaseUrl;

const MAX_FILE: usize = 128 << 20;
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
    pub(super) async fn load(&self, id: &str) -> Result<Vocabulary, Miss> {
        let folder = format!("models--{}", id.replace('/', "--"));
        // Our copy lives apart, so that it can't disturb a model server that shares the cache.
        let copy = self.home.as_ref().map(|home| home.join("streamgauge").join(&folder).join("tokenizer.json"));
        for file in [self.cached(&folder), copy.clone()].into_iter().flatten() {
            if let Ok(vocabulary) = blocking(move || Vocabulary::load(&file)).await {
                return Ok(vocabulary);
            }
        }
        if self.offline {
            return Err(Miss::ForGood(format!("{id} is not in the Hugging Face cache, while HF_HUB_OFFLINE is set")));
        }
        let json = self.download(id).await?;
        blocking(move || {
            let vocabulary = Vocabulary::parse(&json).map_err(|error| format!("the Hub's file is {error}"))?;
            // Without a place to write, the next start downloads it again.
            let _ = copy.map(|copy| save(copy, &json));
            Ok(vocabulary)
        })
        .await
    }

    fn cached(&self, folder: &str) -> Option<PathBuf> {
        let repository = self.cache.as_ref()?.join(folder);
        let commit = fs::read_to_string(repository.join("refs/main")).ok()?;
        Some(repository.join("snapshots").join(commit.trim()).join("tokenizer.json"))
    }

    async fn download(&self, id: &str) -> Result<Bytes, Miss> {
        let endpoint: BaseUrl =
            self.endpoint.parse().map_err(|error| Miss::ForGood(format!("HF_ENDPOINT is wrong: {error}")))?;
        let client = Client::new(Trust::System)
            .or_else(|error| if endpoint.is_https() { Err(error) } else { Client::new(Trust::Nobody) });
        let client = client.map_err(|error| Miss::ForGood(error.to_string()))?;
        let unusable = |what: &str| Miss::ForGood(format!("{what} can't be used in a request"));
        let mut uri =
            endpoint.join(&format!("/{id}/resolve/main/tokenizer.json")).map_err(|_| unusable("the model id"))?;
        for _ in 0..=MAX_REDIRECTS {
            let mut request = Request::get(&uri).header(USER_AGENT, concat!("streamgauge/", env!("CARGO_PKG_VERSION")));
            let at_endpoint = uri.scheme() == Some(&endpoint.scheme) && uri.authority() == Some(&endpoint.authority);
            if let Some(token) = self.token.as_ref().filter(|_| at_endpoint) {
                request = request.header(AUTHORIZATION, format!("Bearer {}", token.0));
            }
            let request = request.body(Bytes::new()).map_err(|_| unusable("HF_TOKEN"))?;
            let response = client.fetch(request, MAX_FILE, TIMEOUT).await;
            let response = response.map_err(|error| Miss::ForNow(format!("{endpoint} can't be reached: {error}")))?;
            let (status, location) = (response.status(), response.headers().get(LOCATION));
            let answered = format!("{endpoint} answered {status} for the tokenizer.json of {id}");
            match status {
                StatusCode::OK => return Ok(response.into_body()),
                _ if status.is_redirection() => {
                    uri = location
                        .and_then(|location| follow(&uri, location.to_str().ok()?))
                        .ok_or_else(|| unusable("the Hub's redirect"))?;
                }
                StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                    return Err(Miss::ForGood(format!("{answered} (a private or gated model needs HF_TOKEN)")));
                }
                StatusCode::NOT_FOUND => return Err(Miss::ForGood(answered)),
                _ => return Err(Miss::ForNow(answered)),
            }
        }
        Err(Miss::ForNow(format!("{endpoint} redirects too often")))
    }
}

/// Resolves a `Location`, which may be relative. It never leads from `https` to `http`.
fn follow(from: &Uri, location: &str) -> Option<Uri> {
    let (scheme, authority) = (from.scheme_str()?, from.authority()?);
    let target = match location {
        _ if location.starts_with("https://") => location.into(),
        _ if location.starts_with("http://") => (scheme == "http").then(|| location.into())?,
        _ if location.starts_with("//") => format!("{scheme}:{location}"),
        _ if location.starts_with('/') => format!("{scheme}://{authority}{location}"),
        _ => format!("{scheme}://{authority}{}/{location}", from.path().rsplit_once('/')?.0),
    };
    target.parse().ok()
}

fn save(file: PathBuf, json: &[u8]) -> std::io::Result<()> {
    fs::create_dir_all(file.with_file_name(""))?;
    let partial = file.with_extension(format!("{:x}", fastrand::u64(..)));
    fs::write(&partial, json).and_then(|()| fs::rename(&partial, file)).inspect_err(|_| drop(fs::remove_file(&partial)))
}
