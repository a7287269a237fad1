//! The conversations whose turns waited longest in all.
//!
//! A conversation's turns may be anywhere in the logs, so no sum is final before their end. When there are too many sums
//! for memory, they are dealt out to temporary files by the hash of their id. Each file then has the whole of its
//! conversations, and is added up in the same way.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufReader, BufWriter, Seek};

use serde::{Deserialize, Serialize};

use crate::record::names::shortened;
use crate::record::{CacheMiss, Record, RequestClass, rfc3339, round_ms};

const WORST: usize = 50;
const MAX_IN_MEMORY: usize = 20_000;
const FILES: usize = 32;

#[derive(Debug, Default, Serialize)]
pub struct Conversations {
    pub count: u64,
    /// The longest wait comes first.
    pub worst: Vec<Conversation>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Conversation {
    pub id: String,
    /// This and the next two are of its first turn.
    pub started_at: String,
    pub model: Option<String>,
    /// As `team agents`.
    pub who: Option<String>,
    pub turns: u64,
    /// Each turn waits until its first output, or without one until its end.
    pub wait_ms: f64,
    pub longest_wait_ms: f64,
    pub misses: BTreeMap<CacheMiss, u64>,
    /// Unknown if any of its misses has no count.
    pub reread_tokens: Option<u64>,
}

impl Conversation {
    fn of_turn(id: &str, record: &Record) -> Self {
        let wait_ms = round_ms(record.ttft_ms.or(record.e2el_ms).unwrap_or(record.duration_ms));
        let labels: Vec<String> = record.labels.iter().map(|(name, value)| format!("{name} {value}")).collect();
        Self {
            id: shortened(id).into(),
            started_at: rfc3339::format(record.started_at),
            model: record.model.as_deref().map(|name| shortened(name).into()),
            who: (!labels.is_empty()).then(|| shortened(&labels.join(", ")).into()),
            turns: 1,
            wait_ms,
            longest_wait_ms: wait_ms,
            misses: record.cache_miss.map(|reason| (reason, 1)).into_iter().collect(),
            reread_tokens: if record.cache_miss.is_some() { record.reread_tokens() } else { Some(0) },
        }
    }

    fn merge(&mut self, other: Self) {
        self.turns += other.turns;
        self.wait_ms = round_ms(self.wait_ms + other.wait_ms);
        self.longest_wait_ms = self.longest_wait_ms.max(other.longest_wait_ms);
        self.reread_tokens = self.reread_tokens.zip(other.reread_tokens).map(|(a, b)| a.saturating_add(b));
        for (reason, count) in other.misses {
            *self.misses.entry(reason).or_default() += count;
        }
        if other.started_at < self.started_at {
            self.started_at = other.started_at;
            self.model = other.model;
            self.who = other.who;
        }
    }
}

#[derive(Debug)]
pub struct ConversationTally {
    max_in_memory: usize,
    sums: HashMap<String, Conversation>,
    /// It is new for each tally, so that one file's conversations are dealt out afresh.
    dealer: RandomState,
    files: Vec<BufWriter<File>>,
    error: Option<io::Error>,
}

impl Default for ConversationTally {
    fn default() -> Self {
        Self::new(MAX_IN_MEMORY)
    }
}

impl ConversationTally {
    fn new(max_in_memory: usize) -> Self {
        Self { max_in_memory, sums: HashMap::new(), dealer: RandomState::new(), files: Vec::new(), error: None }
    }

    pub fn add(&mut self, record: &Record) {
        // An operator who labels requests with their conversation knows better than we do.
        let Some(id) = record.labels.get("conversation").or(record.conversation.as_ref()) else { return };
        if self.error.is_none() && RequestClass::of(record).is_from_a_caller() {
            self.error = self.merge(Conversation::of_turn(id, record)).err();
        }
    }

    fn merge(&mut self, part: Conversation) -> io::Result<()> {
        if let Some(sum) = self.sums.get_mut(&part.id) {
            sum.merge(part);
            return Ok(());
        }
        if self.sums.len() == self.max_in_memory {
            self.deal_out()?;
        }
        self.sums.insert(part.id.clone(), part);
        Ok(())
    }

    fn deal_out(&mut self) -> io::Result<()> {
        while self.files.len() < FILES {
            self.files.push(BufWriter::new(tempfile::tempfile()?));
        }
        for (id, sum) in self.sums.drain() {
            serde_json::to_writer(&mut self.files[self.dealer.hash_one(id) as usize % FILES], &sum)?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<Conversations> {
        if let Some(error) = self.error {
            return Err(error);
        }
        if !self.files.is_empty() {
            self.deal_out()?;
        }
        let mut all = Conversations { count: self.sums.len() as u64, worst: self.sums.into_values().collect() };
        for writer in self.files {
            let mut file = writer.into_inner()?;
            file.rewind()?;
            let mut tally = Self::new(self.max_in_memory);
            for part in serde_json::Deserializer::from_reader(BufReader::new(file)).into_iter() {
                tally.merge(part?)?;
            }
            let of_file = tally.finish()?;
            all.count += of_file.count;
            all.worst.extend(of_file.worst);
        }
        all.worst.sort_unstable_by(|a, b| b.wait_ms.total_cmp(&a.wait_ms).then_with(|| a.id.cmp(&b.id)));
        all.worst.truncate(WORST);
        Ok(all)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worst_are_the_same_however_few_fit_in_memory() {
        let line = r#"{"started_at":"2026-01-31T12:00:00Z","outcome":"completed","duration_ms":5}"#;
        let template: Record = serde_json::from_str(line).unwrap();
        let worst = |max_in_memory| {
            let mut tally = ConversationTally::new(max_in_memory);
            for number in 0..3000 {
                // The worst has only short turns, far apart, so it is never the worst of those in memory.
                let (id, wait) = if number % 100 == 0 { (9999, 100) } else { (number % 1500, 200 + number % 700) };
                tally.add(&Record {
                    conversation: Some(id.to_string()),
                    ttft_ms: Some(wait.into()),
                    ..template.clone()
                });
            }
            serde_json::to_value(tally.finish().unwrap()).unwrap()
        };
        let exact = worst(usize::MAX);
        let first = &exact["worst"][0];
        assert!(exact["count"] == 1486 && first["id"] == "9999" && first["turns"] == 30 && first["wait_ms"] == 3000.0);
        assert_eq!(worst(40), exact);
    }
}
