//! `--tokenizer auto`: asks the server which tokenizer each model has.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, watch};

use super::{
    Hub, Method, Miss, Remote, Server, Slot, State, Vocabulary, blocking, gguf, hub, keep_searching, remote, vocabulary,
};
use crate::support::sync::lock;

const MAX_NAMES: usize = 256;
/// Each takes tens of MiB or more. Further models are counted by the server, if it can.
const MAX_VOCABULARIES: usize = 4;
const WAIT_FOR_SERVER: Duration = Duration::from_secs(2);

/// By where each came from.
type Loaded = HashMap<String, Arc<Vocabulary>>;

pub(super) struct Auto {
    server: Server,
    hub: Hub,
    background: Handle,
    slots: Mutex<HashMap<Option<String>, Slot>>,
    /// Held for a whole search, so that the server sees one at a time.
    loaded: tokio::sync::Mutex<Loaded>,
    turns: Arc<Semaphore>,
}

impl Auto {
    pub fn start(server: Server, hub: Hub, background: Handle) -> Arc<Self> {
        let turns = Arc::new(Semaphore::new(remote::CONCURRENT_CALLS));
        let auto =
            Arc::new(Self { server, hub, background, slots: Mutex::default(), loaded: Default::default(), turns });
        auto.background.spawn(auto.clone().warm_up());
        auto
    }

    /// Waits for the server, however late it starts. If it has one model, gets ready for that.
    async fn warm_up(self: Arc<Self>) {
        loop {
            match self.server.ask("/v1/models", None).await {
                Ok(models) => {
                    if let Some([only]) = models["data"].as_array().map(Vec::as_slice) {
                        self.slot(only["id"].as_str());
                    }
                    return;
                }
                Err(_) => tokio::time::sleep(WAIT_FOR_SERVER).await,
            }
        }
    }

    pub fn slot(self: &Arc<Self>, model: Option<&str>) -> Option<Slot> {
        let model = model.map(String::from);
        let mut slots = lock(&self.slots);
        if !slots.contains_key(&model) && slots.len() < MAX_NAMES {
            let (state, slot) = watch::channel(State::Searching);
            slots.insert(model.clone(), slot);
            self.background.spawn(self.clone().search(model.clone(), state));
        }
        slots.get(&model).cloned()
    }

    async fn search(self: Arc<Self>, model: Option<String>, state: watch::Sender<State>) {
        let whose = model.as_ref().map_or("the server's model".into(), |model| format!("{model:?}"));
        // No answer is final: a server that is starting, or a router before it, may say anything.
        let find = || async {
            match self.find(model.as_deref()).await {
                Ok((method, name)) => Ok((method, format!("{name} for {whose}"))),
                Err(Miss::ForGood(why)) => Err(Miss::ForNow(format!("{why}; name one with --tokenizer MODEL=SOURCE"))),
                Err(miss) => Err(miss),
            }
        };
        let _ = keep_searching(&state, &format!("a tokenizer for {whose}"), find).await;
    }

    async fn find(&self, model: Option<&str>) -> Result<(Method, String), Miss> {
        let mut loaded = self.loaded.lock().await;
        let models = self.server.ask("/v1/models", None).await?;
        let entry = listed(&models, model);
        let mut miss = Miss::ForGood(
            "the server names no model and has no tokenize route (if it wants a key, set --tokenizer-key)".into(),
        );

        // A tokenizer of our own is best: it costs the server nothing.
        if let Some(name) = self.origin(&models, entry).await? {
            match load_once(&mut loaded, &name, self.load(&name)).await {
                Ok(method) => return Ok((method, format!("the tokenizer of {name:?}"))),
                Err(error) => miss = error,
            }
        }
        let model = model.or(entry["id"].as_str());
        if let Some(remote) = Remote::find(&self.server, model, &self.turns).await? {
            return Ok((Method::Remote(Arc::new(remote)), "the server's /tokenize".into()));
        }
        let model = model.unwrap_or_default().trim_end_matches(":latest");
        if let Some(shown) = self.server.ask_raw("/api/show", Some(json!({"model": model, "verbose": true}))).await? {
            let method = load_once(&mut loaded, model, blocking(move || gguf::from_ollama(&shown))).await?;
            return Ok((method, "Ollama's vocabulary".into()));
        }
        Err(miss)
    }

    /// The folder or Hugging Face id that the server says its tokenizer is from.
    async fn origin(&self, models: &Value, entry: &Value) -> Result<Option<String>, Miss> {
        let text = |value: &Value| value.as_str().map(String::from);
        Ok(match entry["owned_by"].as_str() {
            // A LoRA adapter has its base model as `parent`.
            Some("vllm") => {
                text(&entry["parent"].as_str().map_or(entry, |parent| listed(models, Some(parent)))["root"])
            }
            Some("sglang") => match text(&self.server.ask("/model_info", None).await?["tokenizer_path"]) {
                None => text(&self.server.ask("/get_model_info", None).await?["tokenizer_path"]),
                path => path,
            },
            Some("llamacpp") => None,
            // TGI has `/info`. Others list a model under its Hugging Face id, if at all.
            _ => text(&self.server.ask("/info", None).await?["model_id"])
                .or_else(|| text(&entry["id"]).filter(|id| id.contains('/'))),
        })
    }

    /// The name is the server's word, so it only ever leads to a file called `tokenizer.json`.
    async fn load(&self, name: &str) -> Result<Vocabulary, Miss> {
        if Path::new(name).is_dir() && vocabulary::file_at(Path::new(name)).is_file() {
            let folder = PathBuf::from(name);
            blocking(move || Vocabulary::load(&folder)).await
        } else if hub::is_model_id(name) {
            self.hub.load(name).await
        } else {
            Err(Miss::ForGood(format!(
                "the server's model {name:?} is no Hugging Face id, and no folder that we can see"
            )))
        }
    }
}

async fn load_once(
    loaded: &mut Loaded,
    name: &str,
    load: impl Future<Output = Result<Vocabulary, Miss>>,
) -> Result<Method, Miss> {
    if !loaded.contains_key(name) {
        if loaded.len() == MAX_VOCABULARIES {
            return Err(Miss::ForGood(format!("auto loads at most {MAX_VOCABULARIES} tokenizers")));
        }
        loaded.insert(name.into(), Arc::new(load.await?));
    }
    Ok(Method::Local(loaded[name].clone()))
}

/// The entry of `/v1/models` for `model`. A server with one model answers to any name.
fn listed<'a>(models: &'a Value, model: Option<&str>) -> &'a Value {
    match models["data"].as_array().map_or(&[][..], Vec::as_slice) {
        [only] => only,
        all => all.iter().find(|entry| entry["id"].as_str() == model).unwrap_or(&Value::Null),
    }
}
