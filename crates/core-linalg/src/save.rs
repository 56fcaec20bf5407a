//! Saved files: versioned, checksummed and written atomically.
//!
//! A file is one line of text, `covalue KIND VERSION LENGTH CRC32`, and then `LENGTH` bytes of CBOR
//! (RFC 8949). Every `f64` comes back bit for bit, infinities included.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

const MAGIC: &str = "covalue";

/// Why something could not be saved or loaded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SaveError {
    /// The operating system refused.
    #[error("{}: {source}", path.display())]
    Io {
        /// The file concerned.
        path: PathBuf,
        /// The system's error.
        source: io::Error,
    },
    /// The bytes do not begin with covalue's header.
    #[error("this is not a file that covalue saved")]
    Foreign,
    /// The file holds something else.
    #[error("expected a saved {expected}, but the file holds a {found}")]
    Kind {
        /// The kind asked for.
        expected: &'static str,
        /// The kind in the header.
        found: String,
    },
    /// The file has a format version that this release does not read.
    #[error(
        "the file has format version {found}, and this release reads up to version {supported}"
    )]
    Version {
        /// The version in the header.
        found: u32,
        /// The latest version that this release reads.
        supported: u32,
    },
    /// The file was cut short or altered.
    #[error("the file is damaged: {0}")]
    Damaged(String),
    /// The value holds something that has no saved form, such as a user's own code.
    #[error("this cannot be saved: {0}")]
    Unsavable(String),
}

impl SaveError {
    /// The error of a file whose contents fail a check.
    pub fn damaged(cause: impl ToString) -> Self {
        Self::Damaged(cause.to_string())
    }
}

/// What a file holds, and the version of its layout.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    /// A name without spaces, such as `kernel-model`.
    pub kind: &'static str,
    /// Raised whenever an earlier release would misread the saved fields. The type's deserialiser
    /// must take every earlier layout too.
    pub version: u32,
}

impl Format {
    /// The contents of a file that holds `value`.
    pub fn to_bytes<T: Serialize + ?Sized>(self, value: &T) -> Result<Vec<u8>, SaveError> {
        seal(self.kind, self.version, value)
    }

    /// The value in bytes that [`Format::to_bytes`] made.
    pub fn from_bytes<T: DeserializeOwned>(self, bytes: &[u8]) -> Result<T, SaveError> {
        ciborium::from_reader(self.body(bytes)?).map_err(|error| match error {
            ciborium::de::Error::Semantic(_, cause) => SaveError::Damaged(cause),
            other => SaveError::Damaged(other.to_string()),
        })
    }

    /// Saves `value` at `path`. On failure, a file already there is left as it was.
    pub fn write<T: Serialize + ?Sized>(
        self,
        path: impl AsRef<Path>,
        value: &T,
    ) -> Result<(), SaveError> {
        write_atomically(path, &self.to_bytes(value)?)
    }

    /// Loads the value saved at `path`.
    pub fn read<T: DeserializeOwned>(self, path: impl AsRef<Path>) -> Result<T, SaveError> {
        self.from_bytes(&read_bytes(path)?)
    }

    /// What follows the header, once its length and checksum are verified.
    fn body(self, bytes: &[u8]) -> Result<&[u8], SaveError> {
        let (Header { kind, version, length, checksum }, body) = split(bytes)?;
        if kind != self.kind {
            return Err(SaveError::Kind { expected: self.kind, found: kind.into() });
        }
        if !(1..=self.version).contains(&version) {
            return Err(SaveError::Version { found: version, supported: self.version });
        }
        if length != body.len().to_string() {
            let cause = format!("it has {} bytes of data where {length} were saved", body.len());
            return Err(SaveError::Damaged(cause));
        }
        if checksum != format!("{:08x}", crc32fast::hash(body)) {
            return Err(SaveError::Damaged("its checksum does not match".into()));
        }
        Ok(body)
    }
}

/// The first line of a file.
pub(crate) struct Header<'a> {
    pub kind: &'a str,
    pub version: u32,
    length: &'a str,
    checksum: &'a str,
}

/// `value` in CBOR, after its header.
pub(crate) fn seal<T: Serialize + ?Sized>(
    kind: &str,
    version: u32,
    value: &T,
) -> Result<Vec<u8>, SaveError> {
    let mut body = Vec::new();
    ciborium::into_writer(value, &mut body).map_err(|error| match error {
        ciborium::ser::Error::Value(cause) => SaveError::Unsavable(cause),
        ciborium::ser::Error::Io(cause) => SaveError::Unsavable(cause.to_string()),
    })?;
    let (length, checksum) = (body.len(), crc32fast::hash(&body));
    let header = format!("{MAGIC} {kind} {version} {length} {checksum:08x}\n");
    body.splice(..0, header.bytes());
    Ok(body)
}

/// The header of a file, and what follows it.
pub(crate) fn split(bytes: &[u8]) -> Result<(Header<'_>, &[u8]), SaveError> {
    let bytes = bytes.strip_prefix(MAGIC.as_bytes()).ok_or(SaveError::Foreign)?;
    let read = || {
        let end = bytes.iter().take(200).position(|&byte| byte == b'\n')?;
        let words: Vec<&str> = str::from_utf8(&bytes[..end]).ok()?.split(' ').collect();
        let ["", kind, version, length, checksum] = words[..] else { return None };
        Some((Header { kind, version: version.parse().ok()?, length, checksum }, &bytes[end + 1..]))
    };
    read().ok_or_else(|| SaveError::Damaged("its header is unreadable".into()))
}

/// Gives a type `save`, `load`, `to_bytes` and `from_bytes`. Call it inside an `impl` block.
///
/// `saved!(FORMAT, Error)` serves a type whose `Deserialize` validates it. A third argument is a
/// function of `&Self` that validates it instead, and whose error says how the file is damaged.
/// `saved!(Error)` adds the first two methods to a type that has the last two.
#[macro_export]
macro_rules! saved {
    ($error:ty) => {
        /// Saves this at `path`. On failure, a file already there is left as it was.
        pub fn save(&self, path: impl AsRef<std::path::Path>) -> Result<(), $error> {
            Ok($crate::save::write_atomically(path, &self.to_bytes()?)?)
        }

        /// Loads what [`Self::save`] wrote. A damaged file is an error.
        pub fn load(path: impl AsRef<std::path::Path>) -> Result<Self, $error> {
            Self::from_bytes(&$crate::save::read_bytes(path)?)
        }
    };
    ($format:expr, $error:ty $(, $check:expr)?) => {
        $crate::saved!($error);

        /// The versioned, checksummed bytes that [`Self::save`] writes.
        pub fn to_bytes(&self) -> Result<Vec<u8>, $error> {
            Ok($format.to_bytes(self)?)
        }

        /// Reads what [`Self::to_bytes`] gave. Damaged bytes are an error.
        pub fn from_bytes(bytes: &[u8]) -> Result<Self, $error> {
            let loaded: Self = $format.from_bytes(bytes)?;
            $($check(&loaded).map_err($crate::save::SaveError::damaged)?;)?
            Ok(loaded)
        }
    };
}

/// Writes `bytes` beside `path` and renames them into place, so that no reader sees half a file.
pub fn write_atomically(path: impl AsRef<Path>, bytes: &[u8]) -> Result<(), SaveError> {
    let path = path.as_ref();
    let write = || {
        // A link goes on pointing at the file, and the file keeps its permissions.
        let path = &destination(path)?;
        // `File::create_new` gives the usual permissions; a temporary file's own are private.
        let mut file = tempfile::Builder::new()
            .make_in(path.parent().unwrap_or(path), |name| std::fs::File::create_new(name))?;
        if let Ok(old) = path.metadata() {
            if old.is_dir() {
                // This fails with the system's own error number, which callers can match.
                std::fs::File::create(path)?;
            }
            if !old.is_file() {
                return Err(io::Error::other("this is not a regular file"));
            }
            file.as_file().set_permissions(old.permissions())?;
        }
        file.as_file_mut().write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    };
    write().map_err(|source| SaveError::Io { path: path.into(), source })
}

/// Where the links from `path` lead, whether or not a file is there yet.
fn destination(path: &Path) -> io::Result<PathBuf> {
    match (path.canonicalize(), path.read_link()) {
        (Err(error), link) if error.kind() == io::ErrorKind::NotFound => match link {
            Ok(target) => destination(&path.with_file_name(target)),
            Err(_) => Ok(path.into()),
        },
        (found, _) => found,
    }
}

/// The contents of a file, or an error that names it.
pub fn read_bytes(path: impl AsRef<Path>) -> Result<Vec<u8>, SaveError> {
    let path = path.as_ref();
    std::fs::read(path).map_err(|source| SaveError::Io { path: path.into(), source })
}

/// For `#[serde(with = "core_linalg::save::matrix")]` on a `Mat<f64>`: rows, columns, and the
/// entries column by column.
pub mod matrix {
    use faer::{Mat, MatRef};
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    /// Writes the matrix.
    pub fn serialize<S: Serializer>(matrix: &Mat<f64>, serializer: S) -> Result<S::Ok, S::Error> {
        let entries: Vec<f64> =
            (0..matrix.ncols()).flat_map(|j| matrix.col_as_slice(j)).copied().collect();
        (matrix.nrows(), matrix.ncols(), entries).serialize(serializer)
    }

    /// Reads a matrix, whose entries must fill its shape.
    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Mat<f64>, D::Error> {
        let (rows, columns, entries) = <(usize, usize, Vec<f64>)>::deserialize(deserializer)?;
        // Copying an empty matrix still visits each of its columns.
        let absurd = rows.max(columns) > entries.len().max(1 << 24);
        if absurd || rows.checked_mul(columns) != Some(entries.len()) {
            return Err(D::Error::custom("a matrix's entries do not fill its shape"));
        }
        Ok(MatRef::from_column_major_slice(&entries, rows, columns).to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NUMBERS: Format = Format { kind: "numbers", version: 2 };

    #[test]
    fn floats_come_back_bit_for_bit() {
        let numbers = [0.1, -0.0, f64::INFINITY, f64::NEG_INFINITY, 5e-324, f64::MAX];
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("numbers");
        NUMBERS.write(&path, &[1.0]).unwrap();
        NUMBERS.write(&path, &numbers).unwrap();
        let loaded: [f64; 6] = NUMBERS.read(&path).unwrap();
        assert_eq!(loaded.map(f64::to_bits), numbers.map(f64::to_bits));
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }

    #[cfg(unix)]
    #[test]
    fn a_private_file_behind_a_link_stays_so() {
        use std::os::unix::fs::{PermissionsExt, symlink};
        let folder = tempfile::tempdir().unwrap();
        let (file, link) = (folder.path().join("file"), folder.path().join("link"));
        NUMBERS.write(&file, &1.0).unwrap();
        std::fs::set_permissions(&file, PermissionsExt::from_mode(0o600)).unwrap();
        symlink(&file, &link).unwrap();
        NUMBERS.write(&link, &2.0).unwrap();
        assert_eq!(NUMBERS.read::<f64>(&file).unwrap(), 2.0);
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }

    #[cfg(unix)]
    #[test]
    fn a_dangling_link_is_followed_and_a_loop_is_an_error() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name| folder.path().join(name);
        for (link, target) in [("first", "second"), ("second", "file"), ("loop", "loop")] {
            std::os::unix::fs::symlink(target, at(link)).unwrap();
        }
        NUMBERS.write(at("first"), &2.0).unwrap();
        assert_eq!(NUMBERS.read::<f64>(at("file")).unwrap(), 2.0);
        assert!(NUMBERS.write(at("loop"), &2.0).is_err());
        assert!(["first", "second", "loop"].iter().all(|link| at(link).is_symlink()));
    }

    #[test]
    fn every_cut_and_every_flipped_bit_is_an_error() {
        let bytes = NUMBERS.to_bytes(&[0.1, 0.2]).unwrap();
        for place in 0..bytes.len() {
            assert!(NUMBERS.from_bytes::<Vec<f64>>(&bytes[..place]).is_err());
            for bit in 0..8 {
                let mut altered = bytes.clone();
                altered[place] ^= 1 << bit;
                assert!(NUMBERS.from_bytes::<Vec<f64>>(&altered).is_err());
            }
        }
    }

    #[test]
    fn errors_name_their_cause() {
        let bytes = NUMBERS.to_bytes(&1.0).unwrap();
        let load = |format: Format| format.from_bytes::<f64>(&bytes).unwrap_err();
        assert!(matches!(load(Format { kind: "law", ..NUMBERS }), SaveError::Kind { .. }));
        assert_eq!(Format { version: 3, ..NUMBERS }.from_bytes::<f64>(&bytes).unwrap(), 1.0);
        assert!(matches!(load(Format { version: 1, ..NUMBERS }), SaveError::Version { .. }));
        assert!(matches!(NUMBERS.from_bytes::<f64>(b"x,y\n"), Err(SaveError::Foreign)));
        let missing = NUMBERS.write("no-such-folder/numbers", &1.0).unwrap_err();
        assert!(missing.to_string().starts_with("no-such-folder/numbers"));
    }
}
