//! Tells whether a request has been read before, as when logs overlap.
//!
//! Logs come in any order, so something must be kept of every request. That is 56 bits of a hash: 16 choose a list, and
//! the list holds the other 40. Ten million requests take about 70 MB, and the chance that any two of them are taken
//! for one is 1 in 1,400. It falls with the square of their number.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::record::Record;

type ListEntry = [u8; 5];

#[derive(Debug)]
pub struct SeenRequests {
    /// Each is sorted. With so many, each stays short enough to insert into.
    lists: Vec<Vec<ListEntry>>,
}

impl Default for SeenRequests {
    fn default() -> Self {
        Self { lists: vec![Vec::new(); 1 << u16::BITS] }
    }
}

impl SeenRequests {
    pub fn contains(&self, record: &Record) -> bool {
        let (list, entry) = fingerprint(record);
        self.lists[list].binary_search(&entry).is_ok()
    }

    /// Returns whether the request is new.
    pub fn insert(&mut self, record: &Record) -> bool {
        let (list, entry) = fingerprint(record);
        let list = &mut self.lists[list];
        let Err(place) = list.binary_search(&entry) else { return false };
        // A vector would double, and so waste up to half of its room.
        if list.len() == list.capacity() {
            list.reserve_exact(4 + list.len() / 8);
        }
        list.insert(place, entry);
        true
    }
}

fn fingerprint(record: &Record) -> (usize, ListEntry) {
    let mut hasher = DefaultHasher::new();
    match &record.id {
        // Ids are random, but seeded from a clock, so two proxies could draw the same ones.
        Some(id) => (id, &record.instance, record.started_at).hash(&mut hasher),
        None => record.to_line().hash(&mut hasher),
    }
    let [high, low, _, entry @ ..] = hasher.finish().to_be_bytes();
    (u16::from_be_bytes([high, low]).into(), entry)
}
