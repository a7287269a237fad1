//! Asks the engine how a model's tokens can be counted.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::{Mutex, Semaphore};
use tokio::task::spawn_blocking;

use super::calls::MAX_CONCURRENT_CALLS;
use super::engine::{EngineClient, RemoteTokenizer, SAMPLE_TEXT};
use super::error::SearchError;
use super::gguf::GgufVocabulary;
use super::hub::{Hub, HubId};
use super::loader::{LoadPermit, Loader};
use super::search::{CountMethod, Found};
use super::vocabulary::Vocabulary;
use crate::exchange::Ledger;

/// Clients choose model names and each name starts a search, so their number is bounded.
pub(super) const MAX_MODEL_NAMES: usize = 256;
/// Each takes tens of MiB or more. Further models are counted by the engine, if it can.
const MAX_VOCABULARIES: usize = 8;
/// About twice what Ollama shows of the largest vocabularies.
const MAX_SHOWN_BYTES: u64 = 32 << 20;

/// By the folder or id that each came from, or by the fingerprint of one of Ollama's.
type Vocabularies = HashMap<String, Arc<Vocabulary>>;

pub(super) struct Discovery {
    pub engine: EngineClient,
    pub ledger: Arc<Ledger>,
    hub: Hub,
    loader: Loader,
    /// Locked for a whole attempt, so that the engine sees one attempt at a time.
    vocabularies: Mutex<Vocabularies>,
    /// Shared by all models, since they share the engine.
    tokenize_permits: Arc<Semaphore>,
}

impl Discovery {
    pub fn new(engine: EngineClient, hub: Hub, loader: Loader, ledger: Arc<Ledger>) -> Self {
        let tokenize_permits = Arc::new(Semaphore::new(MAX_CONCURRENT_CALLS));
        Self { engine, ledger, hub, loader, vocabularies: Mutex::default(), tokenize_permits }
    }

    /// Takes the first that works of: the tokenizer that the engine names, its `/tokenize` route, and
    /// Ollama's vocabulary. The named one comes first because counting with it costs the engine nothing.
    pub async fn find(&self, model: Option<&str>) -> Result<Found, SearchError> {
        let mut vocabularies = self.vocabularies.lock().await;
        let mut failure = SearchError::NothingOffered;
        let listing = note_failure(self.engine.get("/v1/models").await, &mut failure)?;
        let models = listing.as_ref().unwrap_or(&Value::Null);
        let swaps_models = entries(models).iter().any(|entry| entry["owned_by"] == "llama-swap");
        let has_list = !entries(models).is_empty();
        if has_list {
            failure = if swaps_models { SearchError::SwapsModels } else { SearchError::NothingForModel };
        }
        let entry = entry_for(models, model);
        let named = self.named(&mut vocabularies, models, entry).await;
        let named = note_failure(named, &mut failure)?.flatten();

        let model = model.or(entry["id"].as_str());
        // A server that swaps models would load one to tokenize for it, and put out the one that is in use. Only its list
        // rules that out. So we wait for a list that has failed, and name no model to a server that withholds it.
        let remote = if swaps_models || listing.is_none() {
            Ok(None)
        } else {
            let model = model.filter(|_| has_list);
            RemoteTokenizer::find(&self.engine, tokenize_path(entry), model, &self.tokenize_permits).await
        };
        let remote = note_failure(remote, &mut failure)?.flatten();

        // An engine may run with another tokenizer or revision than it names, which its own count gives away.
        if let Some((name, vocabulary)) = named
            && remote.as_ref().is_none_or(|(_, tokens)| vocabulary.count(SAMPLE_TEXT.as_bytes()) == Some(*tokens))
        {
            let description = format!("the tokenizer of {name:?}");
            return Ok(Found { method: CountMethod::Local(vocabulary), description });
        }
        if let Some((remote, _)) = remote {
            if !failure.is_ordinary() {
                self.ledger.count_tokenizer_load_failure();
                tracing::warn!("can't get the tokenizer that the server names, so the server will count: {failure}");
            }
            let method = CountMethod::Remote(Arc::new(remote));
            return Ok(Found { method, description: "the server's /tokenize".into() });
        }
        match self.shown_by_ollama(&mut vocabularies, model.unwrap_or_default()).await {
            Ok(Some(vocabulary)) => {
                Ok(Found { method: CountMethod::Local(vocabulary), description: "Ollama's vocabulary".into() })
            }
            // Ollama lists its models, so this is some other server that answers on every path.
            Err(SearchError::GgufMissing) if !has_list => Err(failure),
            Ok(None) => Err(failure),
            Err(error) => Err(error),
        }
    }

    async fn named(
        &self,
        vocabularies: &mut Vocabularies,
        models: &Value,
        entry: &Value,
    ) -> Result<Option<(String, Arc<Vocabulary>)>, SearchError> {
        let Some(name) = self.tokenizer_name(models, entry).await? else { return Ok(None) };
        let vocabulary = load_once(vocabularies, &name, self.load(&name)).await?;
        Ok(Some((name, vocabulary)))
    }

    /// Ollama reads its answer from the model's file, and does not load the model.
    async fn shown_by_ollama(
        &self,
        vocabularies: &mut Vocabularies,
        model: &str,
    ) -> Result<Option<Arc<Vocabulary>>, SearchError> {
        let question = json!({"model": model.trim_end_matches(":latest"), "verbose": true});
        // An answer is held twice while its pieces are joined.
        let max_bytes = MAX_SHOWN_BYTES.min(self.loader.spare_bytes() / 2) as usize;
        let Some(answer) = self.engine.fetch("/api/show", Some(question), max_bytes).await? else { return Ok(None) };
        let parse = move |permit: &LoadPermit| GgufVocabulary::parse(&answer, permit);
        let shown = self.loader.acquire().await.run(parse).await?;
        let name = format!("{:x}", shown.fingerprint);
        let build = async { self.loader.acquire().await.run(move |permit| shown.build(permit)).await };
        load_once(vocabularies, &name, build).await.map(Some)
    }

    /// The folder or Hugging Face id that the engine says its tokenizer is from.
    async fn tokenizer_name(&self, models: &Value, entry: &Value) -> Result<Option<String>, SearchError> {
        let text = |value: &Value| value.as_str().map(String::from);
        match entry["owned_by"].as_str() {
            Some("vllm") => match entry["parent"].as_str() {
                // A LoRA adapter uses the tokenizer of its base model, which it lists as `parent`.
                Some(parent) => Ok(text(&entry_for(models, Some(parent))["root"])),
                None => Ok(text(&entry["root"])),
            },
            Some("sglang") => match text(&self.engine.get("/model_info").await?["tokenizer_path"]) {
                Some(path) => Ok(Some(path)),
                None => Ok(text(&self.engine.get("/get_model_info").await?["tokenizer_path"])),
            },
            Some("llamacpp" | "llama-swap") => Ok(None),
            // TGI has `/info`. Others list a model under its Hugging Face id, if at all.
            _ => match text(&self.engine.get("/info").await?["model_id"]) {
                Some(id) => Ok(Some(id)),
                None => Ok(text(&entry["id"]).filter(|id| id.contains('/'))),
            },
        }
    }

    /// `name` comes from the engine, and never from a client. Even the engine must not be able to make us read any file
    /// that it likes, so a path counts only if it is a folder with a `tokenizer.json`.
    async fn load(&self, name: &str) -> Result<Vocabulary, SearchError> {
        let file = Path::new(name).join("tokenizer.json");
        if let Some(file) = spawn_blocking(move || file.is_file().then_some(file)).await? {
            self.loader.load(file).await
        } else if let Some(id) = HubId::parse(name) {
            self.hub.load(&id).await
        } else {
            Err(SearchError::UnknownModel(name.into()))
        }
    }
}

/// One way's failure leaves the others to be tried, unless the engine is not there. A failure that may pass is the
/// one to keep, since it decides whether to ask again.
fn note_failure<T>(result: Result<T, SearchError>, failure: &mut SearchError) -> Result<Option<T>, SearchError> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error @ SearchError::EngineUnreachable(_)) => Err(error),
        Err(error) => {
            if !failure.may_pass() {
                *failure = error;
            }
            Ok(None)
        }
    }
}

/// llama.cpp's router swaps models too, but can be told not to.
fn tokenize_path(entry: &Value) -> &'static str {
    let is_llamacpp_router = entry["owned_by"] == "llamacpp" && entry["status"].is_object();
    if is_llamacpp_router { "/tokenize?autoload=false" } else { "/tokenize" }
}

async fn load_once(
    vocabularies: &mut Vocabularies,
    name: &str,
    load: impl Future<Output = Result<Vocabulary, SearchError>>,
) -> Result<Arc<Vocabulary>, SearchError> {
    if !vocabularies.contains_key(name) {
        if vocabularies.len() == MAX_VOCABULARIES {
            return Err(SearchError::TooManyVocabularies(MAX_VOCABULARIES));
        }
        vocabularies.insert(name.into(), Arc::new(load.await?));
    }
    Ok(vocabularies[name].clone())
}

/// The entries of an answer from `/v1/models`.
pub(super) fn entries(models: &Value) -> &[Value] {
    models["data"].as_array().map_or(&[], Vec::as_slice)
}

/// An engine with one model answers to any name, so its only entry stands for every `model`.
fn entry_for<'a>(models: &'a Value, model: Option<&str>) -> &'a Value {
    match entries(models) {
        [only] => only,
        all => all.iter().find(|entry| entry["id"].as_str() == model).unwrap_or(&Value::Null),
    }
}
