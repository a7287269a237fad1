//! The vocabulary of the APIs' tables.

use super::refusal::ErrorDetail;
use super::usage::Count;

/// What the value at a path means. Each API is mostly a table of these.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Field {
    /// Has no meaning of its own, but shows that the event is of this API.
    Marker,
    Id,
    Model,
    /// The event's type. It replaces the SSE event name.
    Kind,
    Status,
    /// An error, unless null, false or empty.
    Error,
    ErrorDetail(ErrorDetail),
    /// An object that holds one choice. Without one, the whole event is a single choice.
    Choice,
    Index,
    /// The number of an item of output, where one choice has several.
    ItemIndex,
    Text(OutputKind),
    /// Text that has several spellings, each with its number. Some servers send two, so only the first in a
    /// choice is read.
    Spelling(OutputKind, u8),
    /// Each element is the text of one choice.
    TextOfNextChoice,
    /// Output that is not text, such as a tool call's arguments as an object.
    Opaque,
    /// Audio or an image, which the server's count of tokens may leave out.
    Media,
    /// Says whether the event's text is text, or else media in base64.
    Modality,
    /// What a tool answered. It is not output, but shows that the choice goes on.
    ToolResult,
    /// The vectors or scores of a pooling request, unless null or empty.
    Results,
    /// An object whose `PartType` or `Thought` says what kind of output its `PartText` is.
    Part,
    PartType,
    PartText,
    Thought,
    /// Set by `true` or by any string. Its meaning is the API's.
    Flag(Flag),
    FinishReason,
    Tokens(Count),
    /// An object with the counts of one of the passes that the model made for this reply.
    Pass,
    PassType,
    PassTokens(Count),
    /// One of several counts that add up to the output.
    MoreOutputTokens,
    /// One element of a list of token ids.
    TokenId,
    /// How far the work before any output has come, such as the tokens of the prompt that have been read.
    Progress,
    Timing(Timing),
    /// The value of a `Server-Timing` header, sent in the body.
    ServerTiming,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputKind {
    /// Answer text or a tool call.
    Answer,
    Reasoning,
    /// A summary of reasoning, whose length says nothing about the reasoning tokens.
    Summary,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flag {
    Last,
    /// Set where `Last` is `false`.
    NotLast,
    Special,
    /// The reply is from Vertex AI.
    Vertex,
    /// Set by any `Text` field, even an empty one.
    HasText,
    /// Set by `Index`.
    HasIndex,
}

/// A raw figure, as some server reports it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    QueueMs,
    QueueSeconds,
    /// From being scheduled to the first token, so without the queue.
    PrefillMs,
    PrefillNanoseconds,
    /// From arrival until the model is in memory.
    LoadNanoseconds,
    /// From arrival to the first token, so with the queue.
    TtftMs,
    TtftSeconds,
    /// From the first token to the last.
    DecodeMs,
    DecodeNanoseconds,
    /// Tokens a second after the first.
    DecodeRate,
    ItlMs,
    TotalMs,
    TotalSeconds,
    TotalNanoseconds,
    DecodedTokens,
    PromptTokens,
    CachedPromptTokens,
}

impl Timing {
    pub fn is_nanoseconds(self) -> bool {
        matches!(
            self,
            Self::LoadNanoseconds | Self::PrefillNanoseconds | Self::DecodeNanoseconds | Self::TotalNanoseconds
        )
    }
}
