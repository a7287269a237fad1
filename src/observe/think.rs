//! Finds where the answer begins in text that has the reasoning in it. A server with no reasoning parser sends both as
//! the answer, with tags around the reasoning.

use std::time::Duration;

const TAGS: [(&[u8], &[u8]); 4] = [
    (b"<think>", b"</think>"),
    (b"<thinking>", b"</thinking>"),
    (b"<seed:think>", b"</seed:think>"),
    (b"[THINK]", b"[/THINK]"),
];

/// How far one choice's text has come. A tag may be split over events, so `matched` counts its bytes so far.
#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Thinking {
    #[default]
    NoText,
    /// The text since then is blank, or the start of an opening tag.
    Undecided {
        since: Duration,
        tag: u8,
        matched: u8,
    },
    Inside {
        tag: u8,
        matched: u8,
    },
    Over,
}

impl Thinking {
    /// Takes more text, and returns when the answer began if that is now known.
    pub fn read(&mut self, text: &[u8], now: Duration) -> Option<Duration> {
        for &byte in text {
            if matches!(self, Self::NoText) {
                *self = Self::Undecided { since: now, tag: 0, matched: 0 };
            }
            match *self {
                Self::Undecided { matched: 0, .. } | Self::Over if byte.is_ascii_whitespace() => {}
                Self::Undecided { since, tag, matched } => match Self::opening(since, tag, matched, byte) {
                    Some(next) => *self = next,
                    None => return Some(since),
                },
                Self::Inside { tag, matched } => *self = Self::closing(tag, matched, byte),
                Self::NoText | Self::Over => return Some(now),
            }
        }
        None
    }

    /// Text that ends before it has opened a tag was the answer.
    pub fn undecided_since(self) -> Option<Duration> {
        match self {
            Self::Undecided { since, .. } => Some(since),
            _ => None,
        }
    }

    fn opening(since: Duration, tag: u8, matched: u8, byte: u8) -> Option<Self> {
        let so_far = &TAGS[usize::from(tag)].0[..usize::from(matched)];
        let tag =
            TAGS.iter().position(|(open, _)| open.starts_with(so_far) && open.get(so_far.len()) == Some(&byte))?;
        Some(if so_far.len() + 1 == TAGS[tag].0.len() {
            Self::Inside { tag: tag as u8, matched: 0 }
        } else {
            Self::Undecided { since, tag: tag as u8, matched: matched + 1 }
        })
    }

    fn closing(tag: u8, matched: u8, byte: u8) -> Self {
        let close = TAGS[usize::from(tag)].1;
        let matched = if close[usize::from(matched)] == byte { matched + 1 } else { u8::from(close[0] == byte) };
        if usize::from(matched) == close.len() { Self::Over } else { Self::Inside { tag, matched } }
    }
}
