//! A value for each name, where clients choose the names and so there must be a limit to them.

use std::borrow::Cow;
use std::collections::BTreeMap;

/// The name under which those beyond the limit are pooled.
pub const OTHER: &str = "other";
const MAX_NAME_BYTES: usize = 512;

#[derive(Debug)]
pub struct ByName<T> {
    indexes: BTreeMap<String, usize>,
    values: Vec<T>,
    max_names: usize,
}

impl<T: Default> ByName<T> {
    pub fn new(max_names: usize) -> Self {
        Self { indexes: BTreeMap::new(), values: Vec::new(), max_names }
    }

    /// Failed requests may bring in only half of the names, so that mistyped ones can't crowd out those that
    /// the server accepts.
    pub fn entry(&mut self, name: &str, is_success: bool) -> &mut T {
        let name = shortened(name);
        let limit = if is_success { self.max_names } else { self.max_names / 2 };
        // A name is copied only when it is new, since this runs several times for each record.
        let index = match self.indexes.get(&*name) {
            Some(&index) => index,
            None => {
                let name = if self.values.len() < limit { name.into_owned() } else { OTHER.into() };
                *self.indexes.entry(name).or_insert_with(|| {
                    self.values.push(T::default());
                    self.values.len() - 1
                })
            }
        };
        &mut self.values[index]
    }

    pub fn into_map(mut self) -> BTreeMap<String, T> {
        self.indexes.into_iter().map(|(name, index)| (name, std::mem::take(&mut self.values[index]))).collect()
    }
}

pub fn shortened(name: &str) -> Cow<'_, str> {
    if name.len() <= MAX_NAME_BYTES {
        return name.into();
    }
    format!("{}…", &name[..name.floor_char_boundary(MAX_NAME_BYTES)]).into()
}
