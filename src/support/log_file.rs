//! The request log's file, which may fill up, be rotated, or end in a line that a crash cut short.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

pub struct LogFile {
    /// `None` for stdout.
    path: Option<PathBuf>,
    /// `None` until a named pipe has been opened.
    file: Option<File>,
    /// True if the file's last line was cut short. The next line would be unreadable if it were joined
    /// to that one, so a line feed is written first.
    mid_line: bool,
}

impl LogFile {
    /// `-` is stdout.
    pub fn open(path: &Path) -> io::Result<Self> {
        if path == Path::new("-") {
            return Ok(Self {
                path: None,
                file: Some(io::stdout().as_fd().try_clone_to_owned()?.into()),
                mid_line: false,
            });
        }
        let mut log = Self { path: Some(path.into()), file: None, mid_line: false };
        // Opening a named pipe waits for its reader, so that is left to the first write.
        if !fs::metadata(path).is_ok_and(|metadata| metadata.file_type().is_fifo()) {
            log.reopen_if_moved()?;
        }
        Ok(log)
    }

    /// Takes what it has written off the front of `lines`, also when it then fails.
    pub fn append(&mut self, lines: &mut &[u8]) -> io::Result<()> {
        // If the path can't be opened anew, the old file is still better than none.
        let reopened = self.reopen_if_moved();
        if self.file.is_none() {
            return reopened;
        }
        if self.mid_line {
            self.write(&mut &b"\n"[..])?;
        }
        self.write(lines)
    }

    fn write(&mut self, bytes: &mut &[u8]) -> io::Result<()> {
        let Some(file) = &mut self.file else { return Ok(()) };
        while !bytes.is_empty() {
            match file.write(whole_lines(bytes)) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written) => {
                    self.mid_line = bytes[written - 1] != b'\n';
                    *bytes = &bytes[written..];
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn reopen_if_moved(&mut self) -> io::Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        // Rotation renames or deletes the file, after which the path leads to another inode or to none.
        let is_current = self.file.as_ref().is_some_and(|file| inode(file.metadata()) == inode(fs::metadata(path)));
        if !is_current {
            self.file = Some(OpenOptions::new().append(true).create(true).open(path)?);
            self.mid_line = last_byte(path).is_some_and(|byte| byte != b'\n');
        }
        Ok(())
    }
}

fn inode(metadata: io::Result<fs::Metadata>) -> Option<(u64, u64)> {
    metadata.ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

/// A write to a pipe is atomic only up to `PIPE_BUF` bytes. This gives the whole lines that fit in
/// that, so that another writer's text can't land inside a line.
fn whole_lines(bytes: &[u8]) -> &[u8] {
    const PIPE_BUF: usize = 4096;
    memchr::memrchr(b'\n', &bytes[..bytes.len().min(PIPE_BUF)]).map_or(bytes, |end| &bytes[..=end])
}

fn last_byte(path: &Path) -> Option<u8> {
    let length = fs::metadata(path).ok().filter(fs::Metadata::is_file)?.len();
    let mut byte = [0];
    File::open(path).ok()?.read_exact_at(&mut byte, length.checked_sub(1)?).ok()?;
    Some(byte[0])
}
