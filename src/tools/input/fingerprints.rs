//! A set of hashes, in about 7 bytes each.
//!
//! It keeps 56 bits of a hash: 16 choose a list, and the list holds the other 40. Among ten million, the chance that any
//! two are taken for one is 1 in 1,400. It falls with the square of their number.

type ListEntry = [u8; 5];

#[derive(Debug)]
pub struct Fingerprints {
    /// Each is sorted. With so many, each stays short enough to insert into.
    lists: Vec<Vec<ListEntry>>,
}

impl Default for Fingerprints {
    fn default() -> Self {
        Self { lists: vec![Vec::new(); 1 << u16::BITS] }
    }
}

impl Fingerprints {
    pub fn contains(&self, hash: u64) -> bool {
        let (list, entry) = split(hash);
        self.lists[list].binary_search(&entry).is_ok()
    }

    pub fn insert(&mut self, hash: u64) {
        let (list, entry) = split(hash);
        let list = &mut self.lists[list];
        let Err(place) = list.binary_search(&entry) else { return };
        // A vector would double, and so waste up to half of its room.
        if list.len() == list.capacity() {
            list.reserve_exact(4 + list.len() / 8);
        }
        list.insert(place, entry);
    }
}

fn split(hash: u64) -> (usize, ListEntry) {
    let [high, low, _, entry @ ..] = hash.to_be_bytes();
    (u16::from_be_bytes([high, low]).into(), entry)
}
