//! Files that hold a fit together with a note of the caller's.

/// Gives a type its ways to be saved and loaded. The type has a method `check`.
macro_rules! saved_with_note {
    ($format:expr) => {
        core_linalg::saved!(Error);

        /// The contents of a saved file.
        pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
            self.to_bytes_with_note("")
        }

        /// The same, with a text of the caller's, such as the names of the columns or classes.
        pub fn to_bytes_with_note(&self, note: &str) -> Result<Vec<u8>, Error> {
            Ok($format.to_bytes(&(self, note))?)
        }

        /// Reads the contents of a saved file. Damaged ones are an error.
        pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
            Ok(Self::from_bytes_with_note(bytes)?.0)
        }

        /// The same, with its note.
        pub fn from_bytes_with_note(bytes: &[u8]) -> Result<(Self, String), Error> {
            let (loaded, note): (Self, String) = $format.from_bytes(bytes)?;
            loaded.check().map_err(core_linalg::save::SaveError::damaged)?;
            Ok((loaded, note))
        }
    };
}

pub(crate) use saved_with_note;
