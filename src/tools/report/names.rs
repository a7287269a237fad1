//! A value for each name, where clients choose the names and so there must be a limit to them.

use std::borrow::Cow;
use std::collections::BTreeMap;

/// The name under which those beyond the limit are pooled.
pub const OTHER: &str = "other";
const MAX_NAME_BYTES: usize = 512;

#[derive(Debug)]
pub struct ByName<T> {
    values: BTreeMap<String, T>,
    max_names: usize,
}

impl<T: Default> ByName<T> {
    pub fn new(max_names: usize) -> Self {
        Self { values: BTreeMap::new(), max_names }
    }

    /// Failed requests may bring in only half of the names, so that mistyped ones can't crowd out those that
    /// the server accepts.
    pub fn entry(&mut self, name: &str, is_success: bool) -> &mut T {
        let name = shortened(name);
        let limit = if is_success { self.max_names } else { self.max_names / 2 };
        let has_own_value = self.values.len() < limit || self.values.contains_key(&*name);
        self.values.entry(if has_own_value { name.into_owned() } else { OTHER.into() }).or_default()
    }

    pub fn into_map(self) -> BTreeMap<String, T> {
        self.values
    }
}

pub fn shortened(name: &str) -> Cow<'_, str> {
    if name.len() <= MAX_NAME_BYTES {
        return name.into();
    }
    format!("{}…", &name[..name.floor_char_boundary(MAX_NAME_BYTES)]).into()
}
