//! The id of a model on the Hub, and where its tokenizer is on disk.
//!
//! We look first in the cache that `huggingface_hub` fills, and then among our own downloads. In that cache, a model's
//! folder has its files under `snapshots/COMMIT`, and the commit of each branch or tag that was asked for in `refs/NAME`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use super::environment::HubEnvironment;

const DEFAULT_REVISION: &str = "main";

/// `[OWNER/]NAME[@REVISION]`, in the Hub's alphabet, so that each part is safe in a path and in a URL.
#[derive(Clone, Debug)]
pub struct HubId {
    repository: String,
    /// A branch, a tag or a commit.
    pub revision: Option<String>,
}

impl HubId {
    pub fn parse(text: &str) -> Option<Self> {
        let (repository, revision) = match text.split_once('@') {
            Some((repository, revision)) => (repository, Some(revision)),
            None => (text, None),
        };
        let is_repository = repository.split('/').count() <= 2 && repository.split('/').all(is_name);
        let is_revision = revision.is_none_or(|revision| revision.split('/').all(is_name));
        let is_id = text.len() <= 250 && is_repository && is_revision && !is_file_name(repository);
        is_id.then(|| Self { repository: repository.into(), revision: revision.map(Into::into) })
    }

    fn revision_or_default(&self) -> &str {
        self.revision.as_deref().unwrap_or(DEFAULT_REVISION)
    }

    fn cache_folder(&self) -> String {
        format!("models--{}", self.repository.replace('/', "--"))
    }

    pub fn url_path(&self) -> String {
        format!("/{}/resolve/{}/tokenizer.json", self.repository, self.revision_or_default().replace('/', "%2F"))
    }
}

/// A mistyped path should stop the start, and not be asked of the Hub for ever. But `openai/whisper-tiny.en` is an
/// id, so after an owner only the endings and names of a tokenizer's files count.
fn is_file_name(repository: &str) -> bool {
    let Some((stem, ending)) = repository.rsplit_once('.') else { return false };
    match stem.split_once('/') {
        Some((_, name)) => name == "tokenizer" || ["json", "gguf", "model"].contains(&ending),
        None => ending.starts_with(|first: char| first.is_ascii_alphabetic()),
    }
}

fn is_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

impl fmt::Display for HubId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.revision {
            Some(revision) => write!(f, "{}@{revision}", self.repository),
            None => f.write_str(&self.repository),
        }
    }
}

const FILE_NAME: &str = "tokenizer.json";

/// The files that exist for `id`, the best first.
pub(super) fn files(environment: &HubEnvironment, id: &HubId) -> Vec<PathBuf> {
    let shared = environment.cache.as_ref().and_then(|cache| shared_file(&cache.join(id.cache_folder()), id));
    [shared, own_file(environment, id)].into_iter().flatten().filter(|file| file.exists()).collect()
}

fn shared_file(repository: &Path, id: &HubId) -> Option<PathBuf> {
    let snapshots = repository.join("snapshots");
    let branch = fs::read_to_string(repository.join("refs").join(id.revision_or_default()));
    match (branch, &id.revision) {
        (Ok(commit), _) => Some(snapshots.join(commit.trim()).join(FILE_NAME)),
        (Err(_), Some(commit)) => Some(snapshots.join(commit).join(FILE_NAME)),
        (Err(_), None) => only_file(&snapshots),
    }
}

/// A server that is pinned to a revision leaves no `refs/main`, and does not say which it uses. That does not
/// matter if there is only one tokenizer. Snapshots that have the same one link to the same file.
fn only_file(snapshots: &Path) -> Option<PathBuf> {
    let snapshots = fs::read_dir(snapshots).ok()?.flatten();
    let mut files: BTreeSet<_> = snapshots.flat_map(|folder| folder.path().join(FILE_NAME).canonicalize()).collect();
    if files.len() == 1 { files.pop_first() } else { None }
}

/// A server that shares the cache would be confused by a model with one file, so our downloads are kept apart.
fn own_file(environment: &HubEnvironment, id: &HubId) -> Option<PathBuf> {
    let mut folder = environment.home.as_ref()?.join("streamgauge").join(id.cache_folder());
    folder.extend(&id.revision);
    Some(folder.join(FILE_NAME))
}

/// Other replicas may share the folder, so the file is written under another name and then renamed.
pub(super) fn save(environment: &HubEnvironment, id: &HubId, json: &[u8]) -> io::Result<()> {
    let Some(file) = own_file(environment, id) else { return Ok(()) };
    fs::create_dir_all(file.with_file_name(""))?;
    let partial = file.with_extension(format!("{:x}", fastrand::u64(..)));
    let saved = fs::write(&partial, json).and_then(|()| fs::rename(&partial, file));
    if saved.is_err() {
        let _ = fs::remove_file(&partial);
    }
    saved
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_can_not_leave_its_folder() {
        for text in ["gpt2", "org/model-1.5B", "org/model@v1.0", "org/model@refs/pr/1"] {
            assert_eq!(HubId::parse(text).unwrap().to_string(), text);
        }
        for text in ["/a", "./a", "a/..", "a/b/c", "a/b.json", "a/b@", "a/b@../c", "a/b@/c", "a@b@c", "a/b?c"] {
            assert!(HubId::parse(text).is_none(), "{text}");
        }
    }

    #[test]
    fn a_mistyped_file_name_is_no_id() {
        for text in ["tokenizer.jsn", "vocab.txt", "models/tokenizer.jsn", "models/tokeniser.json", "tok/"] {
            assert!(HubId::parse(text).is_none(), "{text}");
        }
        for text in ["openai/whisper-tiny.en", "org/tokenizer", "org/tokenizer-1.5", "model-1.5B", "gpt2@v1.x"] {
            assert!(HubId::parse(text).is_some(), "{text}");
        }
    }
}
