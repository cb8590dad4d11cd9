//! Where results go: stdout, or a file that appears whole or not at all.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::failure::{Failure, Result};

pub enum Destination {
    Stdout(io::Stdout),
    /// A temporary file, and the name that it takes when it is finished.
    Pending(NamedTempFile, PathBuf),
    /// A device or a pipe, which must not be replaced.
    Direct(File),
}

impl Destination {
    /// None and `-` are stdout.
    pub fn open(path: Option<&Path>) -> Result<Self> {
        match path.filter(|path| path.as_os_str() != "-") {
            None => Ok(Self::Stdout(io::stdout())),
            Some(path) => Self::open_file(path)
                .map_err(|error| Failure::input(format!("{}: cannot be written: {error}", path.display()))),
        }
    }

    fn open_file(path: &Path) -> io::Result<Self> {
        let existing = fs::metadata(path).ok();
        if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
            return File::options().write(true).open(path).map(Self::Direct);
        }
        // Through a symbolic link, it is the file that is replaced.
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        // Unlike a default temporary file, one made so has the permissions of any new file.
        let create = |path: &Path| File::create_new(path);
        let file = tempfile::Builder::new().prefix(".drawstring-").make_in(path.parent().unwrap_or(&path), create)?;
        if let Some(metadata) = existing {
            file.as_file().set_permissions(metadata.permissions())?;
        }
        Ok(Self::Pending(file, path))
    }

    pub fn is_terminal(&self) -> bool {
        match self {
            Self::Stdout(stdout) => stdout.is_terminal(),
            Self::Pending(..) => false,
            Self::Direct(file) => file.is_terminal(),
        }
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.flush()?;
        if let Self::Pending(file, path) = self {
            file.as_file().sync_all()?;
            file.persist(path)?;
        }
        Ok(())
    }

    fn writer(&mut self) -> &mut dyn Write {
        match self {
            Self::Stdout(stdout) => stdout,
            Self::Pending(file, _) => file,
            Self::Direct(file) => file,
        }
    }
}

impl Write for Destination {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer().flush()
    }
}
