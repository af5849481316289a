//! Files that appear whole or not at all, and their hashes.

use std::fs::{self, File};
use std::hash::{BuildHasher, Hasher, RandomState};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use siphasher::sip128::{Hasher128, SipHasher13};

const BUFFER_BYTES: usize = 1 << 16;

/// A file under a temporary name. It is removed unless it is committed.
pub(crate) struct Partial {
    temporary: PathBuf,
    path: PathBuf,
}

impl Partial {
    pub(crate) fn write(
        path: &Path,
        contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<Self> {
        let temporary = path.with_extension(format!("{}.partial", unique()));
        let mut file = BufWriter::with_capacity(BUFFER_BYTES, File::create_new(&temporary)?);
        let partial = Self { temporary, path: path.to_owned() };
        contents(&mut file)?;
        file.flush()?;
        Ok(partial)
    }

    pub(crate) fn hash(&self) -> io::Result<String> {
        hash_file(&self.temporary)
    }

    pub(crate) fn commit(self) -> io::Result<()> {
        fs::rename(&self.temporary, &self.path)
    }
}

impl Drop for Partial {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.temporary);
    }
}

/// Replaces the file at `path` in one step, so that an interruption leaves no half of it.
pub(crate) fn write_whole(
    path: &Path,
    contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    Partial::write(path, contents)?.commit()
}

pub(super) fn hash(bytes: &[u8]) -> String {
    format!("{:016x}", SipHasher13::new().hash(bytes).h1)
}

pub(crate) fn hash_file(path: &Path) -> io::Result<String> {
    let mut file = BufReader::with_capacity(BUFFER_BYTES, File::open(path)?);
    let mut hasher = SipHasher13::new();
    while let bytes @ [_, ..] = file.fill_buf()? {
        hasher.write(bytes);
        let length = bytes.len();
        file.consume(length);
    }
    Ok(format!("{:016x}", hasher.finish128().h1))
}

/// Process numbers are not unique among machines that share a directory.
pub(super) fn unique() -> String {
    format!("{:016x}", RandomState::new().hash_one(0))
}
