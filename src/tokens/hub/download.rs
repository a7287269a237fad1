//! Asks the Hub for one `tokenizer.json`. Everything here blocks.

use std::io::Read;
use std::time::Duration;

use hyper::header::LOCATION;
use hyper::http::uri::Authority;
use hyper::{Response, StatusCode, Uri};
use ureq::config::RedirectAuthHeaders;
use ureq::tls::{Certificate, TlsConfig};
use ureq::{Agent, Body, Proxy};

use super::cache::HubId;
use super::environment::HubEnvironment;
use crate::support::tls::{TrustError, crypto_provider};
use crate::support::url::BaseUrl;
use crate::tokens::error::SearchError;
use crate::tokens::loader::LoadPermit;

const MAX_FILE_BYTES: u64 = 128 << 20;
/// The memory limit is checked each time that this much more has arrived.
const CHUNK_BYTES: u64 = 1 << 20;
/// `huggingface_hub` waits as long.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(10);
const BODY_TIMEOUT: Duration = Duration::from_secs(300);

/// Returns once the file begins to arrive.
pub(super) fn start(environment: &HubEnvironment, id: &HubId) -> Result<Body, SearchError> {
    let endpoint: Box<BaseUrl> = Box::new(environment.endpoint.parse().map_err(SearchError::HubEndpoint)?);
    let uri = endpoint.join(&id.url_path()).map_err(|_| SearchError::UnusableInRequest("the model id"))?;
    let proxy = environment.proxy_for(&uri)?;
    let agent = agent(&endpoint, proxy.clone())?;
    let response = match (get(&agent, &uri, environment), proxy) {
        (Ok(response), _) => response,
        // The token is the only header that we don't write ourselves.
        (Err(ureq::Error::Http(_)), _) => return Err(SearchError::UnusableInRequest("HF_TOKEN")),
        (Err(error), None) => return Err(SearchError::HubUnreachable { endpoint, error }),
        (Err(error), Some(proxy)) => {
            return Err(SearchError::HubProxy { endpoint, proxy: format!("{}:{}", proxy.host(), proxy.port()), error });
        }
    };
    match response.status() {
        StatusCode::OK => Ok(response.into_body()),
        status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => Err(SearchError::HubDenied { endpoint, status }),
        StatusCode::NOT_FOUND => Err(SearchError::HubNotFound(endpoint)),
        status => Err(SearchError::HubStatus { endpoint, status }),
    }
}

/// The Hub first redirects within itself, which needs the token, and then to storage, which must not see it. ureq can
/// keep a token for one host, but would then give it to every port there. So it is only left the redirects that leave.
fn get(agent: &Agent, uri: &Uri, environment: &HubEnvironment) -> Result<Response<Body>, ureq::Error> {
    let origin =
        format!("{}://{}", uri.scheme_str().unwrap_or_default(), uri.authority().map_or("", Authority::as_str));
    let request = |url: &str| match environment.token() {
        Some(token) => agent.get(url).header("authorization", format!("Bearer {}", token.0)),
        None => agent.get(url),
    };
    let mut url = uri.to_string();
    for _ in 0..agent.config().max_redirects() {
        let response = request(&url).config().max_redirects(0).build().call()?;
        let location = response.headers().get(LOCATION).and_then(|location| location.to_str().ok());
        let Some(location) = location.filter(|_| response.status().is_redirection()) else { return Ok(response) };
        let path = location.strip_prefix(&origin).unwrap_or(location);
        if !path.starts_with('/') || path.starts_with("//") {
            return request(&url).call();
        }
        url = format!("{origin}{path}");
    }
    Err(ureq::Error::TooManyRedirects)
}

pub(super) fn read(body: Body, permit: &LoadPermit) -> Result<Vec<u8>, SearchError> {
    let mut body = body.into_reader();
    let mut json = Vec::new();
    while body.by_ref().take(CHUNK_BYTES).read_to_end(&mut json).map_err(SearchError::HubBrokeOff)? > 0 {
        if json.len() as u64 > MAX_FILE_BYTES {
            return Err(SearchError::HubFileTooLarge(MAX_FILE_BYTES));
        }
        // To grow, the buffer may have to be copied.
        permit.check(json.len() as u64)?;
    }
    Ok(json)
}

fn agent(endpoint: &BaseUrl, proxy: Option<Proxy>) -> Result<Agent, SearchError> {
    let roots = rustls_native_certs::load_native_certs().certs;
    if roots.is_empty() && endpoint.is_https() {
        return Err(SearchError::HubTrust(TrustError::NoSystemRoots));
    }
    let tls = TlsConfig::builder()
        .root_certs(roots.iter().map(|root| Certificate::from_der(root).to_owned()).into())
        .unversioned_rustls_crypto_provider(crypto_provider());
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .proxy(proxy)
        .user_agent(concat!("streamgauge/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        .redirect_auth_headers(RedirectAuthHeaders::Never)
        .https_only(endpoint.is_https())
        .timeout_resolve(Some(SILENCE_TIMEOUT))
        .timeout_connect(Some(SILENCE_TIMEOUT))
        .timeout_per_read(Some(SILENCE_TIMEOUT))
        .timeout_recv_response(Some(SILENCE_TIMEOUT))
        .timeout_recv_body(Some(BODY_TIMEOUT));
    Ok(config.build().new_agent())
}
