//! The variables that `huggingface_hub` reads, with its order of precedence.

use std::fs;
use std::path::PathBuf;

use hyper::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use ureq::{Proxy, ProxyProtocol};

use crate::support::client::Secret;
use crate::tokens::error::SearchError;

pub struct HubEnvironment {
    pub(super) home: Option<PathBuf>,
    pub(super) cache: Option<PathBuf>,
    pub(super) endpoint: String,
    pub(super) is_offline: bool,
    proxies: Matcher,
    http_proxy: Option<String>,
    https_proxy: Option<String>,
    token: Option<Secret>,
    token_file: Option<PathBuf>,
}

impl HubEnvironment {
    pub fn of_process() -> Self {
        Self::new(|name| std::env::var(name).ok(), Matcher::from_env())
    }

    fn new(variable: impl Fn(&str) -> Option<String>, proxies: Matcher) -> Self {
        let variable = |name: &str| variable(name).filter(|value| !value.trim().is_empty());
        // No shell sees a container's variables, so `~` and `$NAME` arrive as they were written.
        let expand = |text: String| {
            PathBuf::from(&*shellexpand::full_with_context_no_errors(&text, || variable("HOME"), variable))
        };
        let path = |name| variable(name).map(expand);

        let caches = path("XDG_CACHE_HOME").or_else(|| Some(path("HOME")?.join(".cache")));
        let home = path("HF_HOME").or_else(|| Some(caches?.join("huggingface")));
        let in_home = |name| Some(home.as_ref()?.join(name));
        let offline = variable("HF_HUB_OFFLINE").or_else(|| variable("TRANSFORMERS_OFFLINE"));
        let proxy = |names: [&str; 2]| names.into_iter().chain(["ALL_PROXY", "all_proxy"]).find_map(variable);
        Self {
            cache: path("HF_HUB_CACHE").or_else(|| path("HUGGINGFACE_HUB_CACHE")).or_else(|| in_home("hub")),
            endpoint: variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into()),
            is_offline: offline.is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase())),
            proxies,
            http_proxy: proxy(["HTTP_PROXY", "http_proxy"]),
            https_proxy: proxy(["HTTPS_PROXY", "https_proxy"]),
            token: variable("HF_TOKEN").or_else(|| variable("HUGGING_FACE_HUB_TOKEN")).map(Secret),
            token_file: path("HF_TOKEN_PATH").or_else(|| in_home("token")),
            home,
        }
    }

    /// ureq can read these variables itself, but it puts `ALL_PROXY` first, and knows no address ranges in `NO_PROXY`.
    pub(super) fn proxy_for(&self, uri: &Uri) -> Result<Option<Proxy>, SearchError> {
        if self.proxies.intercept(uri).is_none() {
            return Ok(None);
        }
        let url = if uri.scheme_str() == Some("https") { &self.https_proxy } else { &self.http_proxy };
        match Proxy::new(url.as_deref().unwrap_or_default()) {
            Ok(proxy) if matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https) => Ok(Some(proxy)),
            Ok(_) => Err(SearchError::SocksProxy),
            Err(_) => Err(SearchError::UnusableInRequest("the proxy's URL")),
        }
    }

    /// The file is read anew each time, as a mounted Secret changes when its token is replaced.
    pub(super) fn token(&self) -> Option<Secret> {
        let text = match &self.token {
            Some(token) => token.0.clone(),
            None => fs::read_to_string(self.token_file.as_ref()?).ok()?,
        };
        let token = text.trim();
        (!token.is_empty()).then(|| Secret(token.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn environment(variables: &[(&str, &str)]) -> HubEnvironment {
        let variable = |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string());
        HubEnvironment::new(variable, Matcher::builder().build())
    }

    #[test]
    fn each_variable_for_the_cache_overrides_those_before_it() {
        let mut variables = vec![("DATA", "/data")];
        for (name, value, cache) in [
            ("HOME", "/home/u", "/home/u/.cache/huggingface/hub"),
            ("XDG_CACHE_HOME", "/xdg", "/xdg/huggingface/hub"),
            ("HF_HOME", "~/hf", "/home/u/hf/hub"),
            ("HUGGINGFACE_HUB_CACHE", "/old", "/old"),
            ("HF_HUB_CACHE", "${DATA}/$UNSET", "/data/$UNSET"),
        ] {
            variables.push((name, value));
            assert_eq!(environment(&variables).cache, Some(cache.into()));
        }
    }

    #[test]
    fn each_source_of_the_token_overrides_those_before_it() {
        let home = tempfile::tempdir().unwrap();
        let mut variables = vec![("HF_HOME", home.path().to_str().unwrap())];
        assert!(environment(&variables).token().is_none());
        fs::write(home.path().join("token"), "in-home\r\n").unwrap();
        fs::write(home.path().join("other"), "elsewhere").unwrap();
        assert_eq!(environment(&variables).token().unwrap().0, "in-home");
        for (name, value, token) in [
            ("HF_TOKEN_PATH", "$HF_HOME/other", "elsewhere"),
            ("HUGGING_FACE_HUB_TOKEN", "old", "old"),
            ("HF_TOKEN", "new\n", "new"),
        ] {
            variables.push((name, value));
            assert_eq!(environment(&variables).token().unwrap().0, token);
        }
    }

    #[test]
    fn the_older_variable_for_offline_counts_unless_the_newer_is_set() {
        assert!(environment(&[("TRANSFORMERS_OFFLINE", "True"), ("HF_HUB_OFFLINE", "")]).is_offline);
        assert!(!environment(&[("TRANSFORMERS_OFFLINE", "1"), ("HF_HUB_OFFLINE", "0")]).is_offline);
    }
}
