//! What the model says, token by token, as it appears inside a JSON string.
//!
//! Each piece here is one token to the tokenizers that count it, so a reply's true token count is its
//! number of output events.

use std::sync::LazyLock;

use crate::load::Text;

const PROSE: &str = include_str!("prose.txt");

/// Lines of code, with `|` between tokens. `@` stands for a new identifier and `#` for a digit.
const CODE_LINES: [&str; 6] = [
    r#"\n   | let|@| =|@|(|#|#|#|);"#,
    r#"\n   | if|@|[|#|]| ==|@| {|\n       | return|@|;|\n   | }"#,
    r#"\n   | print|(\"|value| of|@|\\|n|\",|@|);"#,
    r#"\n   | for|@| in|@|.|items|()| {|\n       |@|.|push|(\"|key|#|\");|\n   | }"#,
    r#"\n   |@|[\"|name|\"]| =|@|;"#,
    r#"\n   | //| Keep| the|@| for| later|."#,
];

/// The parts of identifiers. Three of them and a digit make 138,240 names, so few come twice.
const NAME_PARTS: &str = " file line node list size path name type data item next last read user time page \
    text code state count index value block table";

/// More than a trial uses up.
const CODE_TOKENS: usize = 1 << 19;

static PROSE_TEXT: LazyLock<Vec<String>> = LazyLock::new(prose);
static CODE_TEXT: LazyLock<Vec<String>> = LazyLock::new(code);

fn prose() -> Vec<String> {
    let mut tokens = Vec::new();
    for word in PROSE.split_whitespace() {
        let (letters, mark) = word.split_at(word.trim_end_matches(['.', ',']).len());
        tokens.push(format!(" {letters}"));
        tokens.extend((!mark.is_empty()).then(|| mark.to_owned()));
    }
    tokens
}

fn code() -> Vec<String> {
    let parts: Vec<&str> = NAME_PARTS.split_whitespace().collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut tokens = Vec::new();
    while tokens.len() < CODE_TOKENS {
        for token in CODE_LINES[random.usize(..CODE_LINES.len())].split('|') {
            let digit = random.digit(10).to_string();
            match token {
                "#" => tokens.push(digit),
                "@" => {
                    let [first, second, third] = [(); 3].map(|()| parts[random.usize(..parts.len())]);
                    tokens.extend([&format!(" {first}"), "_", second, "_", third, &digit].map(str::to_owned));
                }
                _ => tokens.push(token.to_owned()),
            }
        }
    }
    tokens
}

/// A text that repeats without end, from some word on.
#[derive(Clone, Copy)]
pub struct Passage {
    tokens: &'static [String],
    start: usize,
}

impl Passage {
    pub fn new(text: Text) -> Self {
        let tokens = match text {
            Text::Prose => &PROSE_TEXT,
            Text::Code => &CODE_TEXT,
        };
        Self { tokens, start: 0 }
    }

    /// The same text from a random word on.
    pub fn elsewhere(mut self, random: &mut fastrand::Rng) -> Self {
        self.start = random.usize(..self.tokens.len());
        while !self.token(0).starts_with(' ') {
            self.start += 1;
        }
        self
    }

    pub fn token(self, index: u32) -> &'static str {
        &self.tokens[(self.start + index as usize) % self.tokens.len()]
    }
}

/// The inside of a JSON string of `length` bytes, with an escaped line break every sentence or two.
pub fn prompt(length: usize) -> String {
    let escaped = PROSE.replace('\n', "\\n");
    let mut prompt = escaped.repeat(length.div_ceil(escaped.len()));
    prompt.truncate(length);
    prompt.trim_end_matches('\\').to_owned()
}
