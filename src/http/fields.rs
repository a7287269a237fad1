//! Header and trailer fields. Unlike a `HeaderMap`, this keeps their order and the case of their names.

use hyper::header::{HeaderMap, HeaderName, HeaderValue};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fields(Vec<(String, Vec<u8>)>);

/// Every `name` that these methods look for is in lower case.
impl Fields {
    pub fn from_parsed(headers: &[httparse::Header<'_>]) -> Self {
        Self(headers.iter().map(|header| (header.name.into(), header.value.into())).collect())
    }

    pub fn from_map(map: &HeaderMap) -> Self {
        Self(map.iter().map(|(name, value)| (name.as_str().into(), value.as_bytes().into())).collect())
    }

    /// A field that HTTP/2 can't carry is left out, but a parser has checked each of these already.
    pub fn to_map(&self) -> HeaderMap {
        let field = |(name, value)| Some((HeaderName::try_from(name).ok()?, HeaderValue::from_bytes(value).ok()?));
        self.iter().filter_map(field).collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_slice()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn values<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        self.iter().filter(move |(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    pub fn contains(&self, name: &str) -> bool {
        self.values(name).next().is_some()
    }

    /// The first value of that name, if it is text.
    pub fn text(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.values(name).next()?).ok()
    }

    /// All fields of that name as one comma-separated list. It is empty if there are none.
    pub fn joined(&self, name: &str) -> String {
        self.values(name).map(String::from_utf8_lossy).collect::<Vec<_>>().join(",")
    }

    /// The elements of a comma-separated list, over all fields of that name.
    pub fn tokens<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        self.values(name).flat_map(|value| value.split(|&byte| byte == b',')).map(<[u8]>::trim_ascii)
    }

    pub fn has_token(&self, name: &str, token: &str) -> bool {
        self.tokens(name).any(|found| found.eq_ignore_ascii_case(token.as_bytes()))
    }

    /// Whether there is a `Transfer-Encoding` other than one plain `chunked`.
    pub fn has_unusual_transfer_coding(&self) -> bool {
        let mut codings = self.tokens("transfer-encoding");
        codings.next().is_some_and(|first| !first.eq_ignore_ascii_case(b"chunked")) || codings.next().is_some()
    }

    /// Makes this the only value of `name`. A field that is there already keeps its place and spelling.
    pub fn set(&mut self, name: &str, value: impl Into<Vec<u8>>) {
        let mut value = Some(value.into());
        self.0.retain_mut(|(found, old)| {
            if !found.eq_ignore_ascii_case(name) {
                return true;
            }
            value.take().map(|value| *old = value).is_some()
        });
        self.0.extend(value.map(|value| (name.into(), value)));
    }

    pub fn remove(&mut self, name: &str) {
        self.retain(|found| !found.eq_ignore_ascii_case(name));
    }

    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.0.retain(|(name, _)| keep(name));
    }
}
