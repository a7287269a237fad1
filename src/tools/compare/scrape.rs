//! Reads Prometheus's text format and OpenMetrics.

use std::collections::BTreeMap;
use std::io::Read;

use super::window::is_cumulative;
use crate::tools::report::decode;

const MAX_BYTES: u64 = 256 << 20;

pub type Labels = BTreeMap<String, String>;

/// Names are kept without `_total` and with `_` for `:`, since both depend on the exporter's format.
#[derive(Clone, Debug, Default)]
pub struct Scrape {
    pub(super) metrics: BTreeMap<String, BTreeMap<Labels, f64>>,
    /// The numbers of the lines that begin like a sample but are not one.
    pub(super) damaged_lines: Vec<usize>,
}

impl Scrape {
    pub fn read(source: impl Read) -> Result<Self, String> {
        let mut bytes = Vec::new();
        let read = decode::text(source).and_then(|text| text.take(MAX_BYTES).read_to_end(&mut bytes));
        if read.map_err(|error| format!("it can't be read: {error}"))? as u64 == MAX_BYTES {
            return Err("it is larger than 256 MiB, which no scrape is".into());
        }
        Self::parse(&String::from_utf8_lossy(&bytes))
    }

    fn parse(text: &str) -> Result<Self, String> {
        let mut scrape = Self::default();
        // A lone CR may be part of a label, so it ends lines only where nothing else does.
        for (index, line) in text.split(if text.contains('\n') { '\n' } else { '\r' }).enumerate() {
            let line = line.trim_start_matches('\u{feff}').trim();
            let (name, rest) = line.split_at(line.find(|c| !is_name(c)).unwrap_or(line.len()));
            // Comments, and the headers that `curl -i` saves, have no such name.
            if !name.contains('_') && !name.trim_end_matches(':').contains(':') {
                continue;
            }
            let Some((labels, value)) = sample(rest) else {
                scrape.damaged_lines.push(index + 1);
                continue;
            };
            let key = name.trim_end_matches("_total").replace(':', "_");
            let matters = is_cumulative(&key);
            let series = scrape.metrics.entry(key).or_default();
            if value.is_finite() && series.insert(labels, value).is_some_and(|earlier| earlier != value) && matters {
                let line = index + 1;
                return Err(format!("line {line} gives {name} a second value; save each scrape in a file of its own"));
            }
        }
        if scrape.metrics.is_empty() {
            return Err("it has no metrics in Prometheus's text format; save them with curl URL/metrics".into());
        }
        Ok(scrape)
    }

    pub(super) fn has_prefix(&self, prefix: &str) -> bool {
        self.metrics.keys().any(|name| name.starts_with(prefix))
    }
}

fn is_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | ':')
}

/// What follows the name. A timestamp or an exemplar may follow the value.
fn sample(text: &str) -> Option<(Labels, f64)> {
    let (labels, rest) = match text.trim_start().strip_prefix('{') {
        Some(text) => labels(text)?,
        None => (Labels::new(), text),
    };
    Some((labels, rest.split_whitespace().next()?.parse().ok()?))
}

fn labels(mut text: &str) -> Option<(Labels, &str)> {
    let mut labels = Labels::new();
    loop {
        text = text.trim_start_matches([' ', '\t', ',']);
        if let Some(rest) = text.strip_prefix('}') {
            return Some((labels, rest));
        }
        let (name, rest) = text.split_once('=')?;
        let mut characters = rest.trim_start().strip_prefix('"')?.chars();
        let mut value = String::new();
        loop {
            value.push(match characters.next()? {
                '"' => break,
                '\\' => characters.next().map(|escaped| if escaped == 'n' { '\n' } else { escaped })?,
                other => other,
            });
        }
        labels.insert(name.trim().into(), value);
        text = characters.as_str();
    }
}
