//! What is remembered of recent turns. It takes at most about 16 MiB, and the oldest goes first.

use std::collections::HashMap;
use std::time::Instant;

use crate::observe::Prefix;

/// One request.
#[derive(Clone, Copy)]
pub(super) struct Turn {
    pub id: u64,
    pub conversation: u64,
    /// The hash of its conversation's first prompt. Conversations that began alike can be taken for each other.
    pub opening: u64,
    pub arrived: Instant,
    /// The hash of what selects a cache: the model, and any salt or adapter.
    pub cache: u64,
    pub settings: u64,
    pub tools: u64,
    /// Its tools and the system text that has a key of its own, which a server does not store with a response.
    pub before_history: Prefix,
    /// Its tools and system text.
    pub head: Prefix,
    /// Unknown if the server put a history before it that we never saw.
    pub bytes: Option<u64>,
    /// How much of it came after its last piece.
    pub tail_bytes: u64,
    /// `None` while it is open.
    pub end: Option<TurnEnd>,
}

#[derive(Clone, Copy)]
pub(super) struct TurnEnd {
    pub at: Instant,
    pub is_answered: bool,
    /// When the server is known to have read its prompt.
    pub read_at: Option<Instant>,
    pub input_tokens: Option<u32>,
    pub output_tokens: Option<u32>,
}

/// No request has this id. It marks a key that several conversations have, which so says nothing of which one this is.
pub(super) const SHARED: u64 = 0;

pub(super) struct Memory {
    /// The latest request whose prompt began like this.
    pub prefixes: Generations<u64>,
    /// The latest request that a next turn would be recognised by: by its end, its last messages or its response.
    pub links: Generations<u64>,
    pub turns: Generations<Turn>,
}

impl Default for Memory {
    fn default() -> Self {
        Self { prefixes: Generations::new(1 << 18), links: Generations::new(1 << 16), turns: Generations::new(1 << 14) }
    }
}

impl Memory {
    pub fn linked_turn(&self, key: u64) -> Option<Turn> {
        self.turns.get(self.links.get(key)?)
    }
}

/// A map that forgets. When its newer half is full, that becomes the older one.
pub(super) struct Generations<V> {
    newer: HashMap<u64, V>,
    older: HashMap<u64, V>,
    most: usize,
}

impl<V: Copy> Generations<V> {
    /// A hash table doubles once it is seven eighths full, so each half stops just short of that.
    fn new(slots: usize) -> Self {
        Self { newer: HashMap::new(), older: HashMap::new(), most: slots / 8 * 7 - 1 }
    }

    pub fn get(&self, key: u64) -> Option<V> {
        self.newer.get(&key).or_else(|| self.older.get(&key)).copied()
    }

    pub fn insert(&mut self, key: u64, value: V) {
        if self.newer.len() >= self.most {
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
        }
        self.newer.insert(key, value);
    }
}
