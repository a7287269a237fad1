//! Loads tokenizers one at a time, off the calling thread, and only those that fit in memory.
//!
//! Parsing takes many times the file's size, so the peak is estimated first. A load that would take the process past
//! seven eighths of the container's limit fails, and its search tries again later. The default `--tokenizer` stops at
//! half of the limit.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::task::spawn_blocking;

use super::error::SearchError;
use super::vocabulary::Vocabulary;
use crate::support::memory::return_free_memory;

/// What a frugal loader takes for the limit where there is none.
const ASSUMED_LIMIT: u64 = 1 << 30;

#[derive(Clone)]
pub(super) struct Loader {
    budget: Option<MemoryBudget>,
    loading: Arc<Mutex<()>>,
}

#[derive(Clone, Copy)]
struct MemoryBudget {
    limit: u64,
    /// The part of it that is kept for the traffic that comes later.
    reserve: u64,
}

impl MemoryBudget {
    fn free_bytes(self, resident: u64) -> u64 {
        (self.limit - self.reserve).saturating_sub(resident)
    }

    fn free_bytes_now(self) -> u64 {
        self.free_bytes(resident_bytes().unwrap_or(0))
    }
}

/// Held for the length of a load. There is only one, so no two loads count on the same free memory.
pub(super) struct LoadPermit {
    budget: Option<MemoryBudget>,
    _loading: OwnedMutexGuard<()>,
}

impl Loader {
    pub fn new(memory_limit: Option<u64>) -> Self {
        Self { budget: memory_limit.map(|limit| MemoryBudget { limit, reserve: limit / 8 }), loading: Arc::default() }
    }

    /// For tokenizers that the operator has not asked for, and so has left no room for. It takes turns with this one.
    pub fn frugal(&self) -> Self {
        let limit = self.budget.map_or(ASSUMED_LIMIT, |budget| budget.limit);
        Self { budget: Some(MemoryBudget { limit, reserve: limit / 2 }), loading: self.loading.clone() }
    }

    pub fn spare_bytes(&self) -> u64 {
        self.budget.map_or(u64::MAX, MemoryBudget::free_bytes_now)
    }

    pub async fn acquire(&self) -> LoadPermit {
        LoadPermit { budget: self.budget, _loading: self.loading.clone().lock_owned().await }
    }

    /// `path` is a `tokenizer.json`, or a folder with one.
    pub async fn load(&self, path: PathBuf) -> Result<Vocabulary, SearchError> {
        // A mount may hang, which must not keep other tokenizers from loading. So the permit comes second.
        let (file, handle) = spawn_blocking(move || open(&path)).await??;
        let load = move |permit: &LoadPermit| {
            let json = permit.read(&file, handle)?;
            permit.check(bytes_to_parse(&json))?;
            Vocabulary::parse(&json).map_err(|error| SearchError::InvalidFile { file, error })
        };
        self.acquire().await.run(load).await
    }
}

impl LoadPermit {
    /// Runs `load` where it may block.
    pub async fn run<T: Send + 'static>(
        self,
        load: impl FnOnce(&Self) -> Result<T, SearchError> + Send + 'static,
    ) -> Result<T, SearchError> {
        spawn_blocking(move || {
            let loaded = load(&self);
            return_free_memory();
            loaded
        })
        .await?
    }

    /// Fails unless `needed` more bytes fit.
    pub fn check(&self, needed: u64) -> Result<(), SearchError> {
        let Some(budget) = self.budget else { return Ok(()) };
        let (free, limit) = (budget.free_bytes_now(), budget.limit);
        if needed > free { Err(SearchError::NoMemory { needed, free, limit }) } else { Ok(()) }
    }

    fn read(&self, file: &Path, mut handle: File) -> Result<Vec<u8>, SearchError> {
        let unreadable = |error| SearchError::ReadFile { file: file.into(), error };
        self.check(handle.metadata().map_err(unreadable)?.len())?;
        let mut json = Vec::new();
        handle.read_to_end(&mut json).map_err(unreadable)?;
        Ok(json)
    }
}

pub(super) fn file_at(path: &Path) -> PathBuf {
    if path.is_dir() { path.join("tokenizer.json") } else { path.into() }
}

fn open(path: &Path) -> Result<(PathBuf, File), SearchError> {
    let file = file_at(path);
    match File::open(&file) {
        Ok(handle) => Ok((file, handle)),
        Err(error) => Err(SearchError::ReadFile { file, error }),
    }
}

/// Only Linux has this file, and only Linux has containers with a limit.
fn resident_bytes() -> Option<u64> {
    let pages: u64 = fs::read_to_string("/proc/self/statm").ok()?.split(' ').nth(1)?.parse().ok()?;
    Some(pages * rustix::param::page_size() as u64)
}

/// The most memory that parsing `json` takes.
///
/// That is 10 to 35 times the file's size, since what costs is each token and merge, which is a string or an
/// array. The weights are fitted to lie a little above the peaks of BPE, WordPiece and Unigram files.
pub(super) fn bytes_to_parse(json: &[u8]) -> u64 {
    let count = |byte| memchr::memchr_iter(byte, json).count() as u64;
    // Only Unigram has this key. Each of its tokens is an array, and gets a trie node for every byte.
    let is_unigram = memchr::memmem::find(json, br#""unk_id""#).is_some();
    let bytes_an_array = if is_unigram { 1100 } else { 120 };
    (8 << 20) + json.len() as u64 + 230 * (count(b'"') / 2) + bytes_an_array * count(b'[')
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    #[test]
    fn what_is_in_use_and_a_reserve_are_not_free() {
        let free_mib = |loader: Loader, resident| loader.budget.unwrap().free_bytes(resident * MIB) / MIB;
        assert_eq!(free_mib(Loader::new(Some(1024 * MIB)), 300), 596);
        assert_eq!(free_mib(Loader::new(Some(64 * MIB)), 60), 0);
        assert_eq!(free_mib(Loader::new(Some(128 * MIB)).frugal(), 10), 54);
        assert_eq!(free_mib(Loader::new(None).frugal(), 10), 502);
    }

    #[test]
    fn the_estimate_is_a_little_above_measured_peaks() {
        // The first is SmolLM2's, the next two are five times its vocabulary, and the last is XLM-RoBERTa's.
        for (key, bytes, strings, arrays, peak_mib) in [
            ("", 2_104_556, 98_413, 146, 22),
            ("", 8_333_963, 481_247, 502, 120),
            ("", 9_311_963, 725_747, 245_002, 188),
            (r#""unk_id""#, 9_096_718, 250_139, 250_085, 297),
        ] {
            let mut json = [key, &"\"\"".repeat(strings), &"[".repeat(arrays)].concat().into_bytes();
            json.resize(bytes, b' ');
            let estimate = (bytes as u64 + bytes_to_parse(&json)) / MIB;
            assert!((peak_mib..peak_mib * 6 / 5 + 8).contains(&estimate), "{estimate} for {peak_mib}");
        }
    }

    #[tokio::test]
    async fn a_tokenizer_that_does_not_fit_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let json = r#"{"version": "1.0", "model": {"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"}}"#;
        fs::write(folder.path().join("tokenizer.json"), json).unwrap();
        let load = async |limit| Loader::new(limit).load(folder.path().into()).await;
        assert!(matches!(load(Some(4 * MIB)).await, Err(SearchError::NoMemory { .. })));
        assert!(load(Some(u64::MAX)).await.is_ok() && load(None).await.is_ok());
    }
}
