//! The receiver's file, which takes the place of an old one only once it is whole.

use std::fs::{self, Metadata, Permissions};
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::TempPath;
use tokio::fs::File;
use tokio::io::{AsyncWriteExt, BufWriter};

use crate::common::FILE_BUFFER;
use crate::common::files::{about, follow_links, is_standard_output};
use crate::common::process::note;

pub(crate) struct Output {
    path: PathBuf,
    file: BufWriter<File>,
    /// The temporary name, which is removed when dropped, and the final one. A pipe, device or
    /// inherited descriptor has neither.
    rename: Option<(TempPath, PathBuf)>,
}

impl Output {
    /// Fails now if the file cannot be written, and changes nothing in it.
    pub(crate) async fn open(path: &Path) -> io::Result<Self> {
        let (file, rename) = open(path).await.map_err(about(path))?;
        Ok(Self { path: path.into(), file: BufWriter::with_capacity(FILE_BUFFER, file), rename })
    }

    pub(crate) async fn write(&mut self, data: &[u8]) -> io::Result<()> {
        self.file.write_all(data).await.map_err(about(&self.path))
    }

    /// Stores the data. The kernel closes a killed sender's socket as it does a finished one's, so
    /// unless the data `is_known_whole`, what it replaces is kept under another name.
    pub(crate) async fn commit(mut self, is_known_whole: bool) -> io::Result<()> {
        let stored = async {
            self.file.flush().await?;
            let Some((temporary, target)) = self.rename else { return Ok(()) };
            self.file.get_ref().sync_all().await?;
            if !is_known_whole {
                back_up(&target, &temporary).await?;
            }
            Ok(temporary.persist(target)?)
        };
        stored.await.map_err(about(&self.path))
    }
}

async fn open(path: &Path) -> io::Result<(File, Option<(TempPath, PathBuf)>)> {
    if is_standard_output(path) {
        return Ok((fs::File::from(io::stdout().as_fd().try_clone_to_owned()?).into(), None));
    }
    let target = follow_links(path)?;
    let old = match File::options().write(true).open(path).await {
        Ok(file) => match file.metadata().await? {
            old if !old.is_file() => return Ok((file, None)),
            _ if target.starts_with("/proc") => return Ok((File::create(path).await?, None)),
            old => Some(old),
        },
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    let (file, temporary) = tempfile::Builder::new()
        .prefix(".bulk_receiver")
        .permissions(Permissions::from_mode(if old.is_some() { 0o600 } else { 0o666 }))
        .tempfile_in(target.parent().expect("it has a name"))
        .map_err(|error| {
            let cure = "choose another directory, or use `--out /dev/stdout > FILE`";
            io::Error::other(format!("cannot receive into a file beside it: {error}; {cure}"))
        })?
        .into_parts();
    if let Some(old) = old {
        copy_access(&old, &file)?;
    }
    Ok((file.into(), Some((temporary, target))))
}

fn copy_access(old: &Metadata, new: &fs::File) -> io::Result<()> {
    // Only root may give a file away. Another group must not inherit the old one's rights.
    let _ = fchown(new, Some(old.uid()), None);
    let kept = if fchown(new, None, Some(old.gid())).is_ok() { 0o777 } else { 0o707 };
    new.set_permissions(Permissions::from_mode(old.mode() & kept))
}

/// Moves `old` to a name such as `cp --backup=numbered` gives, if `new` would lose any of it.
async fn back_up(old: &Path, new: &Path) -> io::Result<()> {
    if !old.try_exists()? {
        return Ok(());
    }
    let paths = [new, old].map(Path::to_owned);
    let compared = tokio::task::spawn_blocking(move || starts_with(&paths[0], &paths[1]));
    if compared.await?.unwrap_or(false) {
        return Ok(());
    }
    if fs::metadata(new)?.len() == 0 {
        return Err(io::Error::other(
            "the connection brought nothing, so the file is unchanged; give --bytes 0 to empty it",
        ));
    }
    let backup = (1_u64..)
        .map(|number| old.with_added_extension(format!("~{number}~")))
        .find(|name| name.symlink_metadata().is_err())
        .expect("some number is free");
    // A link leaves no moment without the file, but not every file system has them.
    fs::hard_link(old, &backup).or_else(|_| fs::rename(old, &backup))?;
    note(format_args!(
        "the old file is kept as {}, since without --bytes the new one may be a fragment",
        backup.display()
    ));
    Ok(())
}

fn starts_with(whole: &Path, start: &Path) -> io::Result<bool> {
    let open = |path| fs::File::open(path).map(|file| BufReader::with_capacity(FILE_BUFFER, file));
    let (mut whole, mut start) = (open(whole)?, open(start)?);
    loop {
        let (have, want) = (whole.fill_buf()?, start.fill_buf()?);
        let length = have.len().min(want.len());
        if length == 0 || have[..length] != want[..length] {
            return Ok(want.is_empty());
        }
        whole.consume(length);
        start.consume(length);
    }
}
