//! A prefix cache: blocks of prompt that have been read, of which the least recently used go first.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, RandomState};

const BLOCK_TOKENS: usize = 16;

/// A hash of the model, the block's tokens and all the tokens before them.
type BlockId = u64;

pub(super) struct PrefixCache {
    capacity_blocks: usize,
    hasher: RandomState,
    last_use: HashMap<BlockId, u64>,
    by_last_use: BTreeMap<u64, BlockId>,
    uses: u64,
}

impl PrefixCache {
    pub fn new(capacity_tokens: usize) -> Self {
        Self {
            capacity_blocks: capacity_tokens / BLOCK_TOKENS,
            hasher: RandomState::new(),
            last_use: HashMap::new(),
            by_last_use: BTreeMap::new(),
            uses: 0,
        }
    }

    /// How many tokens from the start of `prompt` need not be read.
    pub fn cached_tokens(&self, model: &str, prompt: &[u32]) -> u64 {
        // The first token of the reply comes from reading the last of the prompt, so that one is always read.
        let reusable = &prompt[..prompt.len().saturating_sub(1)];
        let hits = self.blocks(model, reusable).take_while(|block| self.last_use.contains_key(block)).count();
        (hits * BLOCK_TOKENS) as u64
    }

    pub fn keep(&mut self, model: &str, prompt: &[u32]) {
        let blocks: Vec<BlockId> = self.blocks(model, prompt).take(self.capacity_blocks).collect();
        // A block is of no use without those before it, so a prompt must be evicted from its end.
        for block in blocks.into_iter().rev() {
            self.uses += 1;
            if let Some(earlier) = self.last_use.insert(block, self.uses) {
                self.by_last_use.remove(&earlier);
            }
            self.by_last_use.insert(self.uses, block);
        }
        while self.last_use.len() > self.capacity_blocks
            && let Some((_, oldest)) = self.by_last_use.pop_first()
        {
            self.last_use.remove(&oldest);
        }
    }

    fn blocks(&self, model: &str, prompt: &[u32]) -> impl Iterator<Item = BlockId> {
        prompt.chunks_exact(BLOCK_TOKENS).scan(self.hasher.hash_one(model), |id, tokens| {
            *id = self.hasher.hash_one((*id, tokens));
            Some(*id)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hit_is_the_whole_blocks_before_the_first_difference() {
        let mut cache = PrefixCache::new(1000);
        let mut prompt = vec![1; 64];
        cache.keep("m", &prompt);
        assert_eq!(cache.cached_tokens("m", &[1; 100]), 64);
        assert_eq!(cache.cached_tokens("m", &prompt), 48);
        assert_eq!(cache.cached_tokens("another", &prompt), 0);
        prompt[20] = 2;
        assert_eq!(cache.cached_tokens("m", &prompt), 16);
    }

    #[test]
    fn the_end_of_the_least_recently_used_prompt_goes_first() {
        let mut cache = PrefixCache::new(160);
        for token in [1, 2, 1, 3] {
            cache.keep("m", &[token; 64]);
        }
        assert_eq!([1, 2, 3].map(|token| cache.cached_tokens("m", &[token; 65])), [64, 32, 64]);
        cache.keep("m", &[4; 1000]);
        assert_eq!([3, 4].map(|token| cache.cached_tokens("m", &[token; 1000])), [0, 160]);
    }
}
