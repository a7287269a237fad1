//! The loads: what traffic each one is, and who runs it.

use std::ops::RangeInclusive;
use std::time::Duration;

use clap::ValueEnum;
use serde::Serialize;

use crate::proxy::Kind;

/// One shape of traffic.
#[derive(Clone, Copy, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Load {
    /// 256 streams at 40 tokens a second each, usage sent
    Usage,
    /// The same with no usage, so that the tokenizer counts
    Tokenizer,
    /// The same as `tokenizer`, but the text is code, with escapes and names that seldom repeat
    Code,
    /// The same as `usage`, in the Responses format, whose events are numbered
    Responses,
    /// The same as `usage`, in Ollama's format, whose lines hold the time
    Ollama,
    /// The same as `usage`, while /metrics with 100 models is scraped every second
    Scrape,
    /// 4,000 streams at 2 tokens a second each
    Slow,
    /// The same as `usage`, with 1 MiB prompts
    Prompts,
    /// 64 streams as fast as they go, one event a write
    Unpaced,
    /// 64 streams as fast as they go, 100 events a write
    Batched,
    /// The same as `batched`, with one thread on one core and then two threads on two
    SecondCore,
    /// The same as `tokenizer`, with a vocabulary of 250,000
    LargeTokenizer,
    /// One stream at a time, for accuracy
    Single,
    /// 8,000 streams at 1 token a second each
    Crowd,
    /// The same as `usage`, with prompts ten times as long
    TenfoldPrompt,
    /// As many events as `tokenizer`, in replies ten times as long
    TenfoldOutput,
    /// As many events as `scrape`, with 1,000 models
    TenfoldModels,
    /// The same as `usage`, with ten times as many events, or as many as the machine can make
    TenfoldRate,
}

/// When the simulated server writes.
#[derive(Clone, Copy)]
pub enum Pace {
    /// Each stream gets a token every `interval`. Streams start, and later stop, over `ramp`.
    Timed { interval: Duration, ramp: Duration },
    /// Each stream in turn gets `batch` tokens in one write, with no pause.
    Unpaced { batch: u32 },
}

/// The API that requests and replies follow.
#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Chat,
    Responses,
    Ollama,
}

/// What replies say.
#[derive(Clone, Copy)]
pub enum Text {
    Prose,
    Code,
}

/// The parameters of a load.
pub struct Traffic {
    pub streams: usize,
    pub pace: Pace,
    pub format: Format,
    pub text: Text,
    /// The length of a reply, drawn evenly.
    pub tokens: RangeInclusive<u32>,
    pub prompt_bytes: usize,
    pub models: usize,
    pub scraped: bool,
    /// The Hugging Face model whose tokenizer counts. With none, the server sends usage.
    pub tokenizer: Option<&'static str>,
}

impl Load {
    pub fn traffic(self) -> Traffic {
        let timed = |interval_ms, ramp_ms| Pace::Timed {
            interval: Duration::from_millis(interval_ms),
            ramp: Duration::from_millis(ramp_ms),
        };
        let mut traffic = Traffic {
            streams: 256,
            pace: timed(25, 500),
            format: Format::Chat,
            text: Text::Prose,
            tokens: 200..=400,
            prompt_bytes: 4 << 10,
            models: 1,
            scraped: false,
            tokenizer: None,
        };
        match self {
            Self::Usage => {}
            Self::Tokenizer => traffic.tokenizer = Some("HuggingFaceTB/SmolLM2-135M-Instruct"),
            Self::Code => return Traffic { text: Text::Code, ..Self::Tokenizer.traffic() },
            Self::Responses => traffic.format = Format::Responses,
            Self::Ollama => traffic.format = Format::Ollama,
            Self::LargeTokenizer => traffic.tokenizer = Some("FacebookAI/xlm-roberta-base"),
            Self::Scrape => (traffic.models, traffic.scraped) = (100, true),
            Self::Slow => (traffic.streams, traffic.pace) = (4000, timed(500, 1500)),
            Self::Prompts => (traffic.prompt_bytes, traffic.pace) = (1 << 20, timed(25, 2500)),
            Self::Unpaced => (traffic.streams, traffic.pace) = (64, Pace::Unpaced { batch: 1 }),
            Self::Batched | Self::SecondCore => {
                (traffic.streams, traffic.pace) = (64, Pace::Unpaced { batch: 100 });
            }
            Self::Crowd => (traffic.streams, traffic.pace) = (8000, timed(1000, 3000)),
            Self::TenfoldRate => {
                traffic.pace = Pace::Timed { interval: Duration::from_micros(2500), ramp: Duration::from_millis(250) };
            }
            Self::TenfoldPrompt => traffic.prompt_bytes *= 10,
            Self::TenfoldOutput => {
                return Traffic { streams: 20, pace: timed(2, 500), tokens: 2000..=4000, ..Self::Tokenizer.traffic() };
            }
            Self::TenfoldModels => {
                return Traffic { streams: 1000, pace: timed(100, 1000), models: 1000, ..Self::Scrape.traffic() };
            }
            // Short replies, so that a few seconds hold enough requests for a percentile.
            Self::Single => {
                (traffic.streams, traffic.pace, traffic.tokens) = (1, timed(5, 5), 4..=8);
            }
        }
        traffic
    }

    /// Whether a kind of proxy runs this load. A peer reads no bodies and is not scraped, so to it several
    /// loads are `usage` over again. Only nginx repeats those, as the reference.
    pub fn admits(self, kind: Kind) -> bool {
        match self {
            Self::Usage => true,
            Self::TenfoldRate => kind == Kind::Tap,
            _ if kind == Kind::Tap => self == Self::Slow,
            Self::Tokenizer | Self::Code | Self::Responses | Self::Ollama | Self::Scrape => {
                matches!(kind, Kind::Nginx | Kind::Streamgauge)
            }
            Self::Slow => !matches!(kind, Kind::None | Kind::Litellm),
            Self::Prompts | Self::Unpaced | Self::Batched => kind != Kind::Litellm,
            Self::Single => matches!(kind, Kind::None | Kind::Streamgauge),
            _ => kind == Kind::Streamgauge,
        }
    }

    /// The name that `--load` takes.
    pub fn name(self) -> String {
        let value = self.to_possible_value();
        value.map_or_else(String::new, |value| value.get_name().to_owned())
    }

    /// The line that `--help` shows.
    pub fn description(self) -> String {
        let value = self.to_possible_value();
        let help = value.as_ref().and_then(|value| value.get_help());
        help.map_or_else(String::new, ToString::to_string)
    }
}
