//! Tells inference requests from the rest, by method and path.

use std::str::FromStr;

use super::api::{Api, UnknownApi, resumed_response};
use super::short_text;

/// What the path alone says about an inference request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub api: Api,
    pub model: Option<String>,
    /// `None` where the body decides.
    pub stream: Option<bool>,
    /// Whether `messages` is a list of conversations.
    pub(super) is_batch: bool,
    /// The id of the response whose stream this reads again.
    pub(super) resumes: Option<String>,
    /// Other APIs that share the path, each with the key in the body that would show it to be theirs.
    pub(super) alternatives: Vec<Alternative>,
    /// The path is too common to say anything by itself. Unless the body has one of those keys, it is not inference.
    pub(super) needs_body: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Alternative {
    pub key: &'static str,
    pub api: Api,
    pub overrules: bool,
}

/// Why a request is not taken for inference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotInference {
    #[error("it is not a POST")]
    Method,
    #[error("its path is not that of a known API; --route can name one")]
    UnknownPath,
    #[error("its body is not that of a known API; --route can name one")]
    UnknownBody,
    #[error("a --route turns measuring off for its path")]
    TurnedOff,
}

impl Endpoint {
    /// A path that is known to be of `api`.
    pub fn new(api: Api, path: &str) -> Self {
        let facts = (api.spec().read_path)(path.trim_end_matches('/'));
        // A parameter here is a mistyped query, and may be a key.
        let has_parameter = |name: &str| ["=", "%3D", "%3d"].iter().any(|equals| name.contains(equals));
        let model =
            facts.model.filter(|name| !has_parameter(name)).and_then(|model| short_text::to_string(model.as_bytes()));
        let is_batch = path.trim_end_matches('/').ends_with("/batch");
        Self { api, model, stream: facts.stream, is_batch, resumes: None, alternatives: Vec::new(), needs_body: false }
    }

    /// Recognises a path, without its query. If several APIs' rules match, the one that says most wins.
    pub fn recognise(path: &str) -> Option<Self> {
        let trimmed = path.trim_end_matches('/');
        let rules = Api::ALL.iter().flat_map(|&api| api.spec().paths.iter().map(move |rule| (api, rule)));
        let matching = rules.filter(|(_, rule)| rule.matches(trimmed));
        let best = matching.clone().map(|(_, rule)| rule.specificity()).max()?;
        let sharing_the_path = matching.filter(|(_, rule)| rule.specificity() == best);

        let (api, rule) = sharing_the_path.clone().min_by_key(|(_, rule)| rule.body_key.is_some())?;
        let alternatives = sharing_the_path
            .filter_map(|(api, rule)| Some(Alternative { key: rule.body_key?, api, overrules: rule.overrules }))
            .collect();
        Some(Self { alternatives, needs_body: rule.body_key.is_some(), ..Self::new(api, path) })
    }

    /// The first of the user's routes that matches decides. Without one, a POST is recognised by the
    /// path that the upstream will see, which is `prefix` and then `path`.
    pub fn find(
        routes: &[Route],
        method: &str,
        prefix: &str,
        path: &str,
        query: Option<&str>,
    ) -> Result<Self, NotInference> {
        let route = routes.iter().find(|route| route.matches(path));
        if method == "GET"
            && route.is_none_or(|route| route.api == Some(Api::Responses))
            && let Some(id) = query.and_then(|query| resumed_response(path, query))
        {
            let resumes = short_text::to_string(id.as_bytes());
            return Ok(Self { stream: Some(true), resumes, ..Self::new(Api::Responses, path) });
        }
        if let Some(route) = route {
            let api = route.api.ok_or(NotInference::TurnedOff)?;
            let generates = method == "POST" || (method == "GET" && api.spec().takes_get);
            return if generates { Ok(Self::new(api, path)) } else { Err(NotInference::Method) };
        }
        if method != "POST" {
            return Err(NotInference::Method);
        }
        Self::recognise(&format!("{prefix}{path}")).ok_or(NotInference::UnknownPath)
    }
}

/// A user's rule: paths that match the pattern are of this API, or of none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    pattern: String,
    api: Option<Api>,
}

#[derive(Debug, thiserror::Error)]
pub enum RouteError {
    #[error("write PATTERN=API, such as /stream=delta")]
    Syntax,
    #[error("the pattern is a path with no query: start it with / or *, as in /stream=delta")]
    Pattern,
    #[error("{0}, or none")]
    Api(#[from] UnknownApi),
}

impl Route {
    pub fn for_every_path(api: Api) -> Self {
        Self { pattern: "*".into(), api: Some(api) }
    }

    /// `*` matches any text, so the literal parts between the stars must occur in order.
    fn matches(&self, path: &str) -> bool {
        let mut literals = self.pattern.split('*');
        let Some(mut rest) = literals.next().and_then(|first| path.strip_prefix(first)) else { return false };
        let Some(last) = literals.next_back() else { return rest.is_empty() };
        for literal in literals {
            let Some((_, after)) = rest.split_once(literal) else { return false };
            rest = after;
        }
        rest.ends_with(last)
    }
}

impl FromStr for Route {
    type Err = RouteError;

    fn from_str(text: &str) -> Result<Self, RouteError> {
        let (pattern, api) = text.rsplit_once('=').ok_or(RouteError::Syntax)?;
        if !pattern.starts_with(['/', '*']) || pattern.contains('?') {
            return Err(RouteError::Pattern);
        }
        let api = if api == "none" { None } else { Some(api.parse()?) };
        Ok(Self { pattern: pattern.into(), api })
    }
}
