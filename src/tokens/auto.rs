//! `--tokenizer auto`: asks the engine which tokenizer each model has.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, watch};
use tokio::task::spawn_blocking;

use super::engine::{EngineClient, MAX_CONCURRENT_CALLS, RemoteTokenizer};
use super::error::SearchError;
use super::gguf;
use super::hub::{Hub, HubId};
use super::loader::{LoadPermit, Loader, bytes_to_parse};
use super::search::{CountMethod, Found, Search, SearchState};
use super::vocabulary::Vocabulary;
use crate::exchange::Ledger;
use crate::record::names::ByName;
use crate::support::threads::lock;

/// Clients choose model names and each name starts a search, so their number is bounded.
const MAX_MODEL_NAMES: usize = 256;
/// Each takes tens of MiB or more. Further models are counted by the engine, if it can.
const MAX_VOCABULARIES: usize = 4;
const ENGINE_POLL_INTERVAL: Duration = Duration::from_secs(2);

/// By the folder, id or model that each came from.
type Vocabularies = HashMap<String, Arc<Vocabulary>>;

pub(super) struct AutoDiscovery {
    engine: EngineClient,
    hub: Hub,
    loader: Loader,
    ledger: Arc<Ledger>,
    background: Handle,
    /// By model. The empty name is for requests that name no model.
    searches: Mutex<ByName<watch::Receiver<SearchState>>>,
    /// Locked for a whole attempt, so that the engine sees one attempt at a time.
    vocabularies: tokio::sync::Mutex<Vocabularies>,
    /// Shared by all models, since they share the engine.
    tokenize_permits: Arc<Semaphore>,
}

impl AutoDiscovery {
    pub fn start(engine: EngineClient, hub: Hub, loader: Loader, ledger: Arc<Ledger>, background: Handle) -> Arc<Self> {
        let discovery = Arc::new(Self {
            engine,
            hub,
            loader,
            ledger,
            background,
            searches: Mutex::new(ByName::new(MAX_MODEL_NAMES)),
            vocabularies: Default::default(),
            tokenize_permits: Arc::new(Semaphore::new(MAX_CONCURRENT_CALLS)),
        });
        discovery.background.spawn(discovery.clone().warm_up());
        discovery
    }

    /// Waits for the engine, however late it starts. If it has one model, every request will be for
    /// that, so its search can start before the first request.
    async fn warm_up(self: Arc<Self>) {
        let models = loop {
            match self.engine.get("/v1/models").await {
                Ok(models) => break models,
                Err(_) => tokio::time::sleep(ENGINE_POLL_INTERVAL).await,
            }
        };
        if let [only] = entries(&models) {
            self.search_for(only["id"].as_str());
        }
    }

    /// The search for this model's tokenizer, which starts now if it has not. `None` if there are too many.
    pub fn search_for(self: &Arc<Self>, model: Option<&str>) -> Option<watch::Receiver<SearchState>> {
        let start = |_: &str| {
            let (state, search) = watch::channel(SearchState::Searching);
            self.background.spawn(self.clone().search(model.map(String::from), state));
            search
        };
        // Only a request that the server accepted has text to count.
        let (name, is_accepted) = (model.unwrap_or_default(), true);
        let mut searches = lock(&self.searches);
        searches.admits(name, is_accepted).then(|| searches.get_or_admit(name, is_accepted, start).clone())
    }

    async fn search(self: Arc<Self>, model: Option<String>, state: watch::Sender<SearchState>) {
        let model_name = match &model {
            Some(model) => format!("{model:?}"),
            None => "the server's model".into(),
        };
        let attempt = || async {
            match self.find(model.as_deref()).await {
                Ok(found) => Ok(Found { description: format!("{} for {model_name}", found.description), ..found }),
                Err(error @ (SearchError::EngineUnreachable(_) | SearchError::EngineBusy { .. })) => Err(error),
                Err(error) => Err(SearchError::NotDiscovered(error.into())),
            }
        };
        // The engine has its files by the time that it names them, so there are none to wait for.
        let files = Arc::new(Vec::new);
        let wanted = format!("a tokenizer for {model_name}");
        Search { wanted, files, state, ledger: self.ledger.clone() }.run(attempt).await;
    }

    /// Takes the first that works of: the tokenizer that the engine names, its `/tokenize` route, and
    /// Ollama's vocabulary. The named one comes first because counting with it costs the engine nothing.
    async fn find(&self, model: Option<&str>) -> Result<Found, SearchError> {
        let mut vocabularies = self.vocabularies.lock().await;
        let models = self.engine.get("/v1/models").await?;
        let entry = entry_for(&models, model);

        let mut failure = SearchError::NothingOffered;
        if let Some(name) = self.tokenizer_name(&models, entry).await? {
            match load_once(&mut vocabularies, &name, self.load(&name)).await {
                Ok(method) => return Ok(Found { method, description: format!("the tokenizer of {name:?}") }),
                Err(error) => failure = error,
            }
        }

        let model = model.or(entry["id"].as_str());
        if let Some(remote) = RemoteTokenizer::find(&self.engine, model, &self.tokenize_permits).await? {
            // A server that names no tokenizer within our reach is nothing unusual.
            if !matches!(failure, SearchError::NothingOffered | SearchError::UnknownModel(_)) {
                self.ledger.count_tokenizer_load_failure();
                tracing::warn!("can't get the tokenizer that the server names, so the server will count: {failure}");
            }
            let method = CountMethod::Remote(Arc::new(remote));
            return Ok(Found { method, description: "the server's /tokenize".into() });
        }

        let model = model.unwrap_or_default().trim_end_matches(":latest");
        let question = json!({"model": model, "verbose": true});
        if let Some(answer) = self.engine.fetch("/api/show", Some(question)).await? {
            let build = move |permit: &LoadPermit| {
                // The vocabulary is rewritten as a `tokenizer.json` first, which takes about as much again.
                permit.check(2 * bytes_to_parse(&answer))?;
                gguf::from_ollama(&answer)
            };
            let build = async { self.loader.acquire().await.run(build).await };
            let method = load_once(&mut vocabularies, model, build).await?;
            return Ok(Found { method, description: "Ollama's vocabulary".into() });
        }
        Err(failure)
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
            Some("llamacpp") => Ok(None),
            // TGI has `/info`. Others list a model under its Hugging Face id, if at all.
            _ => match text(&self.engine.get("/info").await?["model_id"]) {
                Some(id) => Ok(Some(id)),
                None => Ok(text(&entry["id"]).filter(|id| id.contains('/'))),
            },
        }
    }

    /// `name` comes from the engine, which must not be able to make us read any file that it likes.
    /// So a path counts only if it is a folder with a `tokenizer.json`.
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

async fn load_once(
    vocabularies: &mut Vocabularies,
    name: &str,
    load: impl Future<Output = Result<Vocabulary, SearchError>>,
) -> Result<CountMethod, SearchError> {
    if !vocabularies.contains_key(name) {
        if vocabularies.len() == MAX_VOCABULARIES {
            return Err(SearchError::TooManyVocabularies(MAX_VOCABULARIES));
        }
        vocabularies.insert(name.into(), Arc::new(load.await?));
    }
    Ok(CountMethod::Local(vocabularies[name].clone()))
}

/// The entries of an answer from `/v1/models`.
fn entries(models: &Value) -> &[Value] {
    models["data"].as_array().map_or(&[], Vec::as_slice)
}

/// An engine with one model answers to any name, so its only entry stands for every `model`.
fn entry_for<'a>(models: &'a Value, model: Option<&str>) -> &'a Value {
    match entries(models) {
        [only] => only,
        all => all.iter().find(|entry| entry["id"].as_str() == model).unwrap_or(&Value::Null),
    }
}
