//! A server can send the header of a WAV file before it has made any audio.

use memchr::memmem;

const MAGIC: &[u8] = b"RIFF";
/// The samples follow this name and a length of four bytes.
const DATA: &[u8] = b"data";
/// What is still no audio after this many bytes is not taken for a header.
const LONGEST: usize = 512;

#[derive(Default)]
pub struct WavHeader {
    start: Vec<u8>,
    is_passed: bool,
}

impl WavHeader {
    /// Takes in the next piece of a body of any audio format, and says whether there is audio in it.
    pub fn has_audio(&mut self, piece: &[u8]) -> bool {
        if !self.is_passed {
            self.start.extend(piece.iter().take(LONGEST - self.start.len()));
            let is_wav = self.start.iter().zip(MAGIC).all(|(a, b)| a == b);
            let samples = memmem::find(&self.start, DATA).map(|name| name + DATA.len() + 4);
            self.is_passed =
                !is_wav || self.start.len() == LONGEST || samples.is_some_and(|samples| self.start.len() > samples);
        }
        self.is_passed && !piece.is_empty()
    }
}
