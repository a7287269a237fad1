//! The name of a model on the Hub.

use std::fmt;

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

    pub fn revision_or_default(&self) -> &str {
        self.revision.as_deref().unwrap_or(DEFAULT_REVISION)
    }

    pub fn cache_folder(&self) -> String {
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
