//! Tells whether a request has been read before, as when logs overlap.
//!
//! Logs come in any order, so a hash must be kept of every request. But a copy has the instance and the end of its
//! original, and a log is written as its requests end. So older hashes go to a temporary file in batches, and a batch
//! comes back only when a record falls within its times. Memory then grows only where one instance's logs overlap.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::mem;

use super::fingerprints::Fingerprints;
use super::log::InputError;
use crate::record::{Period, Record};

const BATCH_SIZE: usize = 50_000;

#[derive(Debug, Default)]
pub struct SeenRequests {
    latest: Batch,
    /// A log is only roughly in order, so the batch before the latest stays at hand.
    previous: Batch,
    shelf: Shelf,
    /// Those that came back from the shelf, or could not be put there.
    recalled: Fingerprints,
    error: Option<io::Error>,
}

impl SeenRequests {
    pub fn contains(&mut self, record: &Record) -> bool {
        self.has(Mark::of(record))
    }

    /// Returns whether the request is new.
    pub fn insert(&mut self, record: &Record) -> bool {
        let mark = Mark::of(record);
        if self.has(mark) {
            return false;
        }
        self.latest.hashes.insert(mark.hash);
        self.latest.ends.entry(mark.instance).or_default().include(Period { start: mark.end, end: mark.end });
        if self.latest.hashes.len() == BATCH_SIZE {
            let oldest = mem::replace(&mut self.previous, mem::take(&mut self.latest));
            // A container may have nowhere to write, and that costs only memory.
            if !oldest.hashes.is_empty() && self.shelf.put(&oldest).is_err() {
                oldest.hashes.into_iter().for_each(|hash| self.recalled.insert(hash));
            }
        }
        true
    }

    /// Whether every answer so far was sound.
    pub fn check(&mut self) -> Result<(), InputError> {
        let Some(error) = self.error.take() else { return Ok(()) };
        Err(InputError::Unreadable { name: "the temporary file of the requests read so far".into(), error })
    }

    fn has(&mut self, mark: Mark) -> bool {
        if let Err(error) = self.shelf.recall(mark, &mut self.recalled) {
            self.error = Some(error);
        }
        self.latest.hashes.contains(&mark.hash)
            || self.previous.hashes.contains(&mark.hash)
            || self.recalled.contains(mark.hash)
    }
}

/// What a request has in common with its copies.
#[derive(Clone, Copy, Debug)]
struct Mark {
    hash: u64,
    /// A short hash, so that endless names take no endless room.
    instance: u16,
    end: u64,
}

impl Mark {
    fn of(record: &Record) -> Self {
        let hash = match &record.id {
            // Ids are random, but seeded from a clock, so two proxies could draw the same ones.
            Some(id) => hash_of((id, &record.instance, record.started_at)),
            None => hash_of(record.to_line()),
        };
        Self { hash, instance: hash_of(&record.instance) as u16, end: Period::of(record).end }
    }
}

fn hash_of(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

#[derive(Debug, Default)]
struct Batch {
    hashes: HashSet<u64>,
    /// For each instance, from the first of its requests' ends to the last.
    ends: BTreeMap<u16, Period>,
}

#[derive(Debug, Default)]
struct Shelf {
    file: Option<File>,
    /// For each instance, its ends in each batch, and where in the file that batch begins.
    index: HashMap<u16, Vec<(Period, u64)>>,
}

impl Shelf {
    fn put(&mut self, batch: &Batch) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        let offset = file.seek(SeekFrom::End(0))?;
        file.write_all(&batch.hashes.iter().flat_map(|hash| hash.to_ne_bytes()).collect::<Vec<u8>>())?;
        for (&instance, &ends) in &batch.ends {
            self.index.entry(instance).or_default().push((ends, offset));
        }
        Ok(())
    }

    /// Takes out each batch that could hold this request.
    fn recall(&mut self, mark: Mark, recalled: &mut Fingerprints) -> io::Result<()> {
        let Some(file) = &mut self.file else { return Ok(()) };
        let could_hold = |(ends, _): &&(Period, u64)| (ends.start..=ends.end).contains(&mark.end);
        while let Some(&(_, offset)) = self.index.get(&mark.instance).and_then(|all| all.iter().find(could_hold)) {
            self.index.values_mut().for_each(|batches| batches.retain(|&(_, other)| other != offset));
            let mut bytes = vec![0; BATCH_SIZE * size_of::<u64>()];
            file.seek(SeekFrom::Start(offset))?;
            file.read_exact(&mut bytes)?;
            bytes.as_chunks().0.iter().for_each(|&hash| recalled.insert(u64::from_ne_bytes(hash)));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;

    #[test]
    fn only_the_batches_that_a_log_overlaps_come_back() {
        let line = r#"{"started_at":"2026-01-31T12:00:00Z","outcome":"completed","duration_ms":5}"#;
        let template: Record = serde_json::from_str(line).unwrap();
        let record = |instance: &str, number: usize| Record {
            id: Some(number.to_string()),
            instance: Some(instance.into()),
            // Neighbours are swapped, as by two threads.
            started_at: UNIX_EPOCH + Duration::from_secs((number as u64 + 1) ^ 1),
            ..template.clone()
        };
        let mut seen = SeenRequests::default();
        let on_shelf = |seen: &SeenRequests| seen.shelf.index.values().flatten().count();
        for instance in ["a", "b"] {
            assert!((0..2 * BATCH_SIZE).all(|number| seen.insert(&record(instance, number))));
        }
        assert_eq!(on_shelf(&seen), 3);
        assert!(!seen.insert(&record("a", 7)));
        assert_eq!(on_shelf(&seen), 2);
        assert!((0..2 * BATCH_SIZE).step_by(999).all(|number| seen.contains(&record("b", number))));
        assert!(!seen.contains(&Record { id: Some("another".into()), ..record("a", BATCH_SIZE + 9) }));
        seen.check().unwrap();
    }
}
