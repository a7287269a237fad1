//! What the fuzz targets share.

use std::fs;
use std::io::{self, Read};
use std::path::Path;

/// Puts examples where `cargo fuzz` looks for them. Call it from the target's `init`.
pub fn seed(target: &str, examples: impl IntoIterator<Item = Vec<u8>>) {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
    fs::create_dir_all(&corpus).unwrap();
    for (number, example) in examples.into_iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), example).unwrap();
    }
}

/// The contents of the files in `tests/FOLDER` whose names end with `suffix`.
pub fn test_files(folder: &str, suffix: &str) -> impl Iterator<Item = Vec<u8>> {
    let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests").join(folder)).unwrap();
    let paths = files.map(|file| file.unwrap().path());
    paths.filter(move |path| path.to_string_lossy().ends_with(suffix)).map(|path| fs::read(path).unwrap())
}

/// Cuts `bytes` at places that depend only on them, so that a finding can be replayed.
pub fn split(mut bytes: &[u8]) -> Vec<&[u8]> {
    let mut random = fastrand::Rng::with_seed(bytes.iter().map(|&byte| u64::from(byte)).sum());
    let longest = [1, 3, 17, 300][random.usize(..4)];
    let mut pieces = Vec::new();
    while !bytes.is_empty() {
        pieces.extend(bytes.split_off(..random.usize(1..=longest).min(bytes.len())));
    }
    pieces
}

/// A reader that gives `bytes` in the pieces of `split`.
pub fn trickle(bytes: &[u8]) -> impl Read {
    struct Trickle<'a>(Vec<&'a [u8]>);

    impl Read for Trickle<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.pop_if(|piece| piece.is_empty());
            self.0.last_mut().map_or(Ok(0), |piece| piece.read(buffer))
        }
    }

    Trickle(split(bytes).into_iter().rev().collect())
}
