//! Tokenizers on disk: in the cache that `huggingface_hub` fills, and among our own downloads.
//!
//! In that cache, a model's folder has its files under `snapshots/COMMIT`, and the commit of each branch or tag
//! that was asked for in `refs/NAME`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::environment::HubEnvironment;
use super::id::HubId;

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
