//! Counting output tokens where the server does not, away from the forwarding threads.

mod auto;
mod count;
mod counter;
mod gguf;
mod hub;
mod remote;
mod running;
mod server;
mod settings;
mod vocabulary;
mod words;
mod worker;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use count::Count;
pub use hub::Hub;
pub use running::RunningCount;
use tokio::runtime::Handle;
use tokio::sync::watch;
pub use vocabulary::Vocabulary;

use self::auto::Auto;
use self::remote::Remote;
use self::server::Server;
use self::worker::Worker;
use crate::observe::Loss;
pub use settings::{Settings, TokenizerSetting};

/// How long a start waits for a download before it goes on without.
const DOWNLOAD_PATIENCE: Duration = Duration::from_secs(15);

/// Takes a request's count: `Ok(None)` if there was nothing to count with.
pub type Counted = Box<dyn FnOnce(Result<Option<u64>, Loss>) + Send>;

#[derive(Clone)]
enum Method {
    Local(Arc<Vocabulary>),
    Remote(Arc<Remote>),
}

#[derive(Clone)]
enum State {
    Searching,
    Ready(Method),
    Unavailable,
}

/// A way to count that may still have to be found.
type Slot = watch::Receiver<State>;

/// Why there is no tokenizer.
#[derive(Debug)]
enum Miss {
    /// Asking again may help.
    ForNow(String),
    ForGood(String),
}

#[derive(Clone)]
enum Source {
    Fixed(Slot),
    Auto(Arc<Auto>),
}

pub struct Tokens {
    /// `None` is for all other models.
    sources: HashMap<Option<String>, Source>,
    worker: Worker,
    background: Handle,
}

impl Tokens {
    /// Loads each `--tokenizer`. `None` if there is none. Searches and downloads run on `background`.
    pub async fn load(config: &Settings, hub: Hub, background: Handle) -> Result<Option<Self>, String> {
        let mut loaded = HashMap::<&str, Source>::new();
        let mut sources = HashMap::new();
        for setting in &config.tokenizers {
            let name = setting.source.as_str();
            let source = match loaded.get(name) {
                Some(source) => source.clone(),
                None if name == "auto" => {
                    Source::Auto(Auto::start(Server::new(config)?, hub.clone(), background.clone()))
                }
                None => Source::Fixed(load_fixed(name, &hub, &background).await?),
            };
            loaded.insert(name, source.clone());
            if sources.insert(setting.model.clone(), source).is_some() {
                let whom = setting.model.as_ref().map_or("all models".into(), |model| format!("the model {model:?}"));
                return Err(format!("it is given twice for {whom}; write MODEL=SOURCE once for each model"));
            }
        }
        if sources.is_empty() {
            return Ok(None);
        }
        let worker = Worker::start().map_err(|error| format!("can't start its thread: {error}"))?;
        Ok(Some(Self { sources, worker, background }))
    }

    /// Starts a count for a request that the upstream has answered, if there is a way to count it.
    pub fn begin(&self, model: Option<&str>) -> Option<Count> {
        let slot = match self.sources.get(&model.map(Into::into)).or_else(|| self.sources.get(&None))? {
            Source::Fixed(slot) => slot.clone(),
            Source::Auto(auto) => auto.slot(model)?,
        };
        Count::new(slot, self.worker.clone(), self.background.clone())
    }

    /// Blocks until every finished request has had its answer. After `patience`, that is no count.
    pub fn flush(&self, patience: Duration) {
        let start = Instant::now();
        while !self.worker.is_idle() {
            match start.elapsed() {
                waited if waited > 3 * patience => {
                    return tracing::warn!("the last records are lost to a tokenizer that hangs");
                }
                waited if waited > patience => self.worker.give_up(),
                _ => {}
            }
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

async fn load_fixed(source: &str, hub: &Hub, background: &Handle) -> Result<Slot, String> {
    const FIX: &str = "give a tokenizer.json, a folder with one, a Hugging Face model id, or auto";
    if Path::new(source).exists() || !hub::is_model_id(source) {
        let vocabulary = Vocabulary::load(Path::new(source)).map_err(|error| format!("{error}; {FIX}"))?;
        return Ok(watch::channel(State::Ready(Method::Local(Arc::new(vocabulary)))).1);
    }

    // A wrong id is a bad setting. A Hub that is slow or down must not keep traffic from flowing.
    let (state, mut slot) = watch::channel(State::Searching);
    let (hub, id) = (hub.clone(), source.to_owned());
    let search = background.spawn(async move {
        let find = || async { Ok((Method::Local(Arc::new(hub.load(&id).await?)), id.clone())) };
        keep_searching(&state, &format!("the tokenizer of {id}"), find).await
    });
    let _ = tokio::time::timeout(DOWNLOAD_PATIENCE, slot.changed()).await;
    if slot.has_changed().is_err()
        && let Ok(Err(why)) = search.await
    {
        return Err(format!("there is no file or folder {source:?}, and {why}; {FIX}"));
    }
    Ok(slot)
}

/// Calls `find`, ever less often, until it gives a method and its name or fails for good.
/// The first failure for good is returned without a change of state.
async fn keep_searching<F>(state: &watch::Sender<State>, what: &str, find: impl Fn() -> F) -> Result<(), String>
where
    F: Future<Output = Result<(Method, String), Miss>>,
{
    const LONGEST_PAUSE: Duration = Duration::from_secs(300);
    let mut pause = Duration::from_secs(1);
    let mut warned = false;
    loop {
        match find().await {
            Ok((method, name)) => {
                tracing::info!("counting tokens with {name}");
                state.send_replace(State::Ready(method));
                return Ok(());
            }
            Err(Miss::ForGood(why)) if !warned => return Err(why),
            Err(Miss::ForGood(why) | Miss::ForNow(why)) => {
                if !std::mem::replace(&mut warned, true) {
                    tracing::warn!("can't get {what} yet, and will keep trying: {why}");
                }
                state.send_replace(State::Unavailable);
            }
        }
        tokio::time::sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

/// Parses a large file without holding up the other tasks of the background runtime.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T, String> + Send + 'static) -> Result<T, Miss> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| Err(error.to_string())).map_err(Miss::ForGood)
}
