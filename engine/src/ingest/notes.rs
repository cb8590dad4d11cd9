//! What a loading remembers of its source. The notes go into its commits, so that a restart knows them too.

use arrow::datatypes::{Schema, SchemaRef};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::Ingest;
use crate::Result;
use crate::wire::{decode_batches, encode_batches};

const COLUMNS: &str = "columns";

impl Ingest {
    /// A fact about the source, as of the last look at the table.
    #[doc(hidden)]
    pub fn note(&self, name: &str) -> Option<String> {
        self.new_notes.get(name).cloned().or_else(|| self.loaded.notes().remove(name))
    }

    /// The next commit stores it.
    #[doc(hidden)]
    pub fn set_note(&mut self, name: &str, value: String) {
        self.new_notes.insert(name.to_owned(), value);
    }

    /// The columns that the transforms have been given so far. The table's own say nothing of their types.
    #[doc(hidden)]
    pub fn input_columns(&self) -> Option<SchemaRef> {
        let bytes = BASE64_STANDARD.decode(self.note(COLUMNS)?).ok()?;
        // Arrow can panic on a damaged schema.
        Some(std::panic::catch_unwind(|| decode_batches(&bytes)).ok()?.ok()?.0)
    }

    pub(super) fn note_columns(&mut self, given: &Schema) -> Result<()> {
        if self.transforms.is_empty() {
            return Ok(());
        }
        let mut fields = self.input_columns().map(|earlier| earlier.fields().to_vec()).unwrap_or_default();
        for field in given.fields() {
            match fields.iter_mut().find(|earlier| earlier.name() == field.name()) {
                Some(_) if field.data_type().is_null() => {}
                Some(earlier) => *earlier = field.clone(),
                None => fields.push(field.clone()),
            }
        }
        self.set_note(COLUMNS, BASE64_STANDARD.encode(encode_batches(&Schema::new(fields), &[])?));
        Ok(())
    }

    pub(super) fn keep_notes(&mut self) {
        self.loaded.add_notes(&self.new_notes);
    }
}
