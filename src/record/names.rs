//! The one limit on names that clients choose: models, and the values of `--label`.
//!
//! Each name costs memory, so a faulty client could use it all up. We therefore keep only so many names, and count the
//! rest under `other`. A name is kept once the server has accepted it, so a typo, or a key that was sent in a name's
//! place, takes no room and is not listed. The metrics and the live page drop a name after an idle hour.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use super::schema::{Record, UNKNOWN_LABEL, to_ms};

pub const OTHER: &str = "other";
/// These are ours, not a client's, so they are always kept and take no room.
const RESERVED: [&str; 2] = [OTHER, UNKNOWN_LABEL];
pub const IDLE_NAME_EXPIRY: Duration = Duration::from_secs(3600);
/// A server refuses an unknown model or key at once. So a request that has waited this long is taken as accepted:
/// its model may be loading.
pub const ACCEPTED_AFTER: Duration = Duration::from_secs(2);
const MAX_NAME_BYTES: usize = 512;

/// Whether the server accepted the request's names.
pub fn was_accepted(record: &Record) -> bool {
    match record.status {
        Some(200..300) => true,
        // The client or a deadline gave up on the wait.
        None | Some(504) => record.duration_ms >= to_ms(ACCEPTED_AFTER),
        Some(_) => false,
    }
}

/// A value for each name that is kept.
#[derive(Clone, Debug)]
pub struct ByName<T> {
    values: BTreeMap<String, T>,
    max_names: usize,
}

impl<T> ByName<T> {
    pub fn new(max_names: usize) -> Self {
        Self { values: BTreeMap::new(), max_names }
    }

    /// Whether `name` is kept, or would be now.
    pub fn admits(&self, name: &str, is_accepted: bool) -> bool {
        self.values.contains_key(name) || RESERVED.contains(&name) || (is_accepted && self.taken() < self.max_names)
    }

    /// The value of `name` if that is admitted, and else of `other`. A new value is made from the name that it is for.
    pub fn get_or_admit(&mut self, name: &str, is_accepted: bool, make: impl FnOnce(&str) -> T) -> &mut T {
        let name = if self.admits(name, is_accepted) { name } else { OTHER };
        self.values.entry(name.into()).or_insert_with(|| make(name))
    }

    /// The same for a reader of logs. A log has every name already, and its reader wants to know whose requests
    /// failed. So here the names of failed requests are kept too, but they may fill only half of the room.
    pub fn get_or_admit_from_log(&mut self, name: &str, is_success: bool) -> &mut T
    where
        T: Default,
    {
        let is_accepted = is_success || self.taken() < self.max_names / 2;
        self.get_or_admit(&shortened(name), is_accepted, |_| T::default())
    }

    /// Frees the room of each name that is no longer in use.
    pub fn retain(&mut self, is_in_use: impl Fn(&T) -> bool) {
        self.values.retain(|_, value| is_in_use(value));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &T)> {
        self.values.iter().map(|(name, value)| (name.as_str(), value))
    }

    pub fn into_map(self) -> BTreeMap<String, T> {
        self.values
    }

    fn taken(&self) -> usize {
        self.values.len() - RESERVED.into_iter().filter(|&name| self.values.contains_key(name)).count()
    }
}

pub fn shortened(name: &str) -> Cow<'_, str> {
    if name.len() <= MAX_NAME_BYTES {
        return name.into();
    }
    format!("{}…", &name[..name.floor_char_boundary(MAX_NAME_BYTES)]).into()
}
