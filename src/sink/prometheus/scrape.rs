//! The body of a scrape, made a small piece at a time so that the caller can pace it.

use std::collections::VecDeque;

use super::format::ScrapeFormat;
use super::{protobuf, text};
use crate::metrics::{Family, LabelSet, ScrapeStep, ScrapeSteps, SeriesValue};

const MAX_PIECE_BYTES: usize = 16 << 10;
/// The work for one piece, in units of one counter's or gauge's series.
const WORK_A_PIECE: usize = 24;
const HISTOGRAM_WORK: usize = 12;

/// Each `next` reads and writes a few series and gives at most 16 KiB, which may be nothing.
/// No lock is held between two calls.
pub struct Scrape {
    format: ScrapeFormat,
    /// `None` after the last step.
    steps: Option<ScrapeSteps>,
    writer: Option<FamilyWriter>,
    ready: VecDeque<Vec<u8>>,
}

impl Scrape {
    pub fn new(format: ScrapeFormat, steps: ScrapeSteps) -> Self {
        Self { format, steps: Some(steps), writer: None, ready: VecDeque::new() }
    }

    fn work(&mut self) {
        let mut work = 0;
        while work < WORK_A_PIECE {
            match self.steps.as_mut().and_then(Iterator::next) {
                Some(ScrapeStep::Family(family)) => {
                    work += 1;
                    self.end_family();
                    self.writer = Some(FamilyWriter::new(self.format, family));
                }
                Some(ScrapeStep::Series(labels, value)) => {
                    work += if matches!(value, SeriesValue::Histogram(_)) { HISTOGRAM_WORK } else { 1 };
                    if let Some(writer) = &mut self.writer {
                        writer.write(labels, value);
                    }
                }
                Some(ScrapeStep::Pause) => break,
                None => return self.end(),
            }
        }
        if let Some(writer) = &mut self.writer {
            writer.end_piece(&mut self.ready);
        }
    }

    fn end_family(&mut self) {
        if let Some(writer) = self.writer.take() {
            writer.finish(&mut self.ready);
        }
    }

    fn end(&mut self) {
        self.steps = None;
        self.end_family();
        if self.format == ScrapeFormat::OpenMetrics {
            self.ready.push_back(text::OPEN_METRICS_END.into());
        }
    }
}

impl Iterator for Scrape {
    type Item = Vec<u8>;

    fn next(&mut self) -> Option<Vec<u8>> {
        if self.ready.is_empty() {
            self.steps.as_ref()?;
            self.work();
        }
        let mut piece = self.ready.pop_front().unwrap_or_default();
        // Long label values or many custom buckets can make even one series larger than a piece.
        if piece.len() > MAX_PIECE_BYTES {
            self.ready.push_front(piece.split_off(MAX_PIECE_BYTES));
        }
        Some(piece)
    }
}

/// Writes one family. A family with no series writes nothing.
enum FamilyWriter {
    Text(text::TextWriter),
    Protobuf(protobuf::ProtobufWriter),
}

impl FamilyWriter {
    fn new(format: ScrapeFormat, family: Family) -> Self {
        match format {
            ScrapeFormat::Protobuf => Self::Protobuf(protobuf::ProtobufWriter::new(family)),
            ScrapeFormat::Text | ScrapeFormat::OpenMetrics => Self::Text(text::TextWriter::new(family, format)),
        }
    }

    fn write(&mut self, labels: LabelSet, value: SeriesValue) {
        match self {
            Self::Text(writer) => writer.write(&labels, &value),
            Self::Protobuf(writer) => writer.write(labels, value),
        }
    }

    fn end_piece(&mut self, ready: &mut VecDeque<Vec<u8>>) {
        match self {
            Self::Text(writer) => ready.extend(writer.take_piece()),
            Self::Protobuf(writer) => writer.end_piece(),
        }
    }

    fn finish(self, ready: &mut VecDeque<Vec<u8>>) {
        match self {
            Self::Text(mut writer) => ready.extend(writer.take_piece()),
            Self::Protobuf(writer) => ready.extend(writer.finish()),
        }
    }
}
