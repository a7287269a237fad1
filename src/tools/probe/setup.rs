//! Turns the options into a probe that is ready to send, and picks a model if they name none.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;
use std::time::Duration;
use std::{env, io};

use bytes::Bytes;
use hyper::Request;
use hyper::header::ACCEPT_ENCODING;
use serde_json::Value;

use super::error::ProbeError;
use super::exchange::Probe;
use super::options::ProbeOptions;
use super::target::{Target, headers};
use crate::observe::Api;
use crate::support::client::Client;
use crate::support::log_file::LogFile;
use crate::support::tls::Trust;
use crate::tools::input::decode;
use crate::tools::show;
use crate::tools::sim::{self, Scenario, SimError};
use crate::tools::traffic::Traffic;

pub const KEY_VARIABLE: &str = "STREAMGAUGE_API_KEY";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

pub async fn probe(options: &ProbeOptions) -> Result<Probe, ProbeError> {
    let target = target(options)?;
    let key = api_key(options)?;
    let default_timeout = match options.scenario {
        Some(Scenario::Timeout) => Scenario::DEADLINE,
        _ => DEFAULT_TIMEOUT,
    };
    let mut probe = Probe {
        client: Client::new(Trust::new(target.root.is_https(), options.ca.as_deref()))?,
        headers: headers(&options.headers, key, &target)?,
        model: options.model.clone(),
        target,
        stream: options.stream,
        max_tokens: options.max_tokens,
        ignore_eos: false,
        extra_body: options.extra_body.clone(),
        timeout: options.timeout.unwrap_or(default_timeout),
        accept_missing_done: options.accept_missing_done,
    };
    // A replay picks its models from the log.
    if probe.lacks_model() && options.replayed_logs().is_empty() {
        probe.model = first_listed_model(&probe).await;
    }
    Ok(probe)
}

/// Returns the log's models that are asked for by their own names. The probe's model stands in for the others.
pub async fn replayed_models(probe: &mut Probe, traffic: &Traffic) -> BTreeSet<String> {
    if !probe.lacks_model() {
        return BTreeSet::new();
    }
    let logged = || traffic.requests.iter().filter_map(|request| request.caller.model.as_ref());
    let listed = probe.list_models().await;
    // Ollama lists `NAME` as `NAME:latest`.
    let is_served = |model: &&String| {
        listed.is_empty() || listed.iter().any(|name| name == *model || name.strip_suffix(":latest") == Some(model))
    };
    let (served, missing): (BTreeSet<&String>, BTreeSet<&String>) = logged().partition(is_served);
    probe.model = logged().find(is_served).or(listed.first()).cloned();
    if let (Some(example), Some(model)) = (missing.first(), &probe.model) {
        let count = missing.len();
        show::remark(&format!(
            "The server lacks {count} of the logs' models, such as {example}. Using {model} instead; --model picks another."
        ));
    }
    served.into_iter().cloned().collect()
}

fn target(options: &ProbeOptions) -> Result<Target, ProbeError> {
    if options.scenario.is_none() {
        return Target::new(options.url.as_deref().unwrap_or_default(), options.api, options.exact_url);
    }
    let settings = sim::SimSettings { scenario: options.scenario, ..Default::default() };
    let url = sim::spawn(settings).map_err(SimError::Start)?;
    Target::new(&url, options.api.or(Some(Api::Delta)), options.exact_url)
}

/// The key goes to whatever server is probed, so another tool's variable is read only if the user names it.
pub fn api_key(options: &ProbeOptions) -> Result<Option<String>, ProbeError> {
    let key = env::var(options.api_key_variable.as_deref().unwrap_or(KEY_VARIABLE)).unwrap_or_default();
    match key.trim() {
        "" if options.api_key_variable.is_some() => Err(ProbeError::KeyNotSet),
        "" => Ok(None),
        key => Ok(Some(key.into())),
    }
}

async fn first_listed_model(probe: &Probe) -> Option<String> {
    let models = probe.list_models().await;
    match &models[..] {
        [first, _, ..] => {
            show::remark(&format!("The server lists {} models. Using {first}; --model picks another.", models.len()));
        }
        [] if probe.target.needs_model_in_path() => show::remark("Found no list of models; name one with --model."),
        _ => {}
    }
    models.into_iter().next()
}

pub fn prompt(options: &ProbeOptions) -> Result<String, ProbeError> {
    let Some(path) = &options.prompt_file else { return Ok(options.prompt.clone()) };
    let text = if path == Path::new("-") { decode::text(io::stdin()) } else { File::open(path).and_then(decode::text) };
    let prompt = text.and_then(io::read_to_string).map_err(|error| ProbeError::PromptFile(path.clone(), error))?;
    if prompt.trim().is_empty() { Err(ProbeError::EmptyPromptFile(path.clone())) } else { Ok(prompt) }
}

pub fn request_log(options: &ProbeOptions) -> Result<Option<LogFile>, ProbeError> {
    let Some(path) = &options.request_log else { return Ok(None) };
    if path == Path::new("-") {
        return Err(ProbeError::LogToStdout);
    }
    if let Ok(file) = path.canonicalize()
        && options.replayed_logs().iter().any(|log| log.canonicalize().is_ok_and(|log| log == file))
    {
        return Err(ProbeError::LogIsReplayed(path.clone()));
    }
    LogFile::open(path).map(Some).map_err(|error| ProbeError::OpenLog(path.clone(), error))
}

const MAX_BYTES: usize = 16 << 20;
const TIMEOUT: Duration = Duration::from_secs(10);

impl Probe {
    fn lacks_model(&self) -> bool {
        self.model.is_none() && self.target.model().is_none()
    }

    /// Empty if the server has no list, or can't be reached: the request itself will then say why.
    async fn list_models(&self) -> Vec<String> {
        for uri in self.target.model_lists() {
            let mut request = Request::new(Bytes::new());
            *request.uri_mut() = uri;
            *request.headers_mut() = self.headers.clone();
            request.headers_mut().remove(ACCEPT_ENCODING);
            let Ok(response) = self.client.fetch(request, MAX_BYTES, TIMEOUT.min(self.timeout)).await else { break };
            let names = names(&serde_json::from_slice(response.body()).unwrap_or_default(), self.target.api);
            if response.status().is_success() && !names.is_empty() {
                return names;
            }
        }
        Vec::new()
    }
}

/// Reads OpenAI's and Anthropic's list, and Ollama's and Gemini's.
fn names(list: &Value, api: Api) -> Vec<String> {
    let ids = list["data"].as_array().into_iter().flatten().filter_map(|model| model["id"].as_str());
    let names = list["models"].as_array().into_iter().flatten().filter_map(|model| model["name"].as_str());
    let mut found: Vec<String> = ids.map(Into::into).collect();
    if found.is_empty() {
        found.extend(names.map(|name| name.strip_prefix("models/").unwrap_or(name).into()));
    }
    // A server lists its models for all APIs together, and only their names hint at which is for which.
    match api {
        Api::Embeddings => found.sort_by_key(|name| !name.contains("embed")),
        Api::Rerank => found.sort_by_key(|name| !name.contains("rerank")),
        Api::Transcription => found.sort_by_key(|name| !name.contains("whisper")),
        Api::Speech => found.sort_by_key(|name| !name.contains("tts")),
        _ => found.sort_by_key(|name| name.contains("embed")),
    }
    found
}
