//! One batch of messages on its way to a commit, and what becomes of the bad ones.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use drawstring::{Error, ErrorKind, Ingest, Result};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use crate::decode::{Decoded, Decoder, Shape};
use crate::invalid;
use crate::messages::Messages;

/// The note that says whether the keys of messages differ from those of their rows.
const OTHER_KEYS: &str = "other keys";
/// A transform that fails on more rows of a batch is at fault itself.
const MISFITS_MAX: usize = 1000;

/// Takes a message that is set aside, with the reason.
pub type Quarantine = Arc<dyn Fn(Value, &Error) -> Result<()> + Send + Sync>;

#[derive(Clone)]
pub struct Intake {
    pub decoder: Arc<Decoder>,
    pub topic: String,
    pub messages: Arc<Messages>,
    pub quarantine: Option<Quarantine>,
}

pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(invalid)?
}

async fn transformed(ingest: &Ingest, rows: RecordBatch) -> Result<Vec<RecordBatch>> {
    ingest.transformed(stream::iter([Ok(rows)]).boxed()).await?.try_collect().await
}

impl Intake {
    fn reject(&self, index: usize, reason: String) -> Result<()> {
        let message = self.messages.get(index);
        let place = format!("topic {}, partition {}, offset {}", self.topic, message.partition, message.offset);
        match &self.quarantine {
            Some(receive) => receive(message.to_json(&self.topic), &invalid(reason).context(place)),
            None => Err(invalid(format!("{place}: {reason}; --quarantine FILE sets such messages aside"))),
        }
    }

    pub async fn decode(&self, ingest: Option<&mut Ingest>, shape: Shape) -> Result<Decoded> {
        let own = self.clone();
        let (values, samples, mut shape) = blocking(move || {
            let values = own.decoder.values(&own.messages, &shape, &mut |index, why| own.reject(index, why))?;
            let samples = own.decoder.samples(&own.messages, &values, &shape)?;
            Ok((values, samples, shape))
        })
        .await?;
        if let Some(ingest) = ingest {
            let mut stored = Vec::new();
            for mut sample in samples {
                let rows = transformed(ingest, sample.row).await.unwrap_or_default();
                let Some(row) = rows.into_iter().find(|rows| rows.num_rows() > 0) else { continue };
                sample.row = row;
                stored.push(sample);
            }
            let had_other_keys = ingest.note(OTHER_KEYS).is_some_and(|note| note == "true");
            shape.has_other_keys = had_other_keys;
            shape.learn_keys(&stored);
            if shape.has_other_keys != had_other_keys {
                ingest.set_note(OTHER_KEYS, shape.has_other_keys.to_string());
            }
        }
        let own = self.clone();
        blocking(move || own.decoder.finish(&own.messages, values, &shape, &mut |index, why| own.reject(index, why)))
            .await
    }

    /// Takes out the rows on which the transform fails, which halving finds. False if no row is to blame.
    pub async fn screen(&self, ingest: &Ingest, decoded: &mut Decoded) -> Result<bool> {
        let (mut first, mut misfits, mut screened) = (0, Vec::new(), Vec::new());
        for batch in &decoded.rows {
            if transformed(ingest, batch.slice(0, 0)).await.is_err() {
                return Ok(false);
            }
            let (mut is_kept, mut spans) = (vec![true; batch.num_rows()], vec![(0, batch.num_rows())]);
            while let Some((start, count)) = spans.pop() {
                match transformed(ingest, batch.slice(start, count)).await {
                    Ok(_) => {}
                    Err(error) if error.kind() != ErrorKind::InvalidInput => return Err(error),
                    Err(_) if misfits.len() == MISFITS_MAX => return Ok(false),
                    Err(_) if count > 1 => spans.extend([(start + count / 2, count - count / 2), (start, count / 2)]),
                    Err(error) => {
                        is_kept[start] = false;
                        misfits.push((decoded.messages[first + start], error.to_string()));
                    }
                }
            }
            first += batch.num_rows();
            screened.push(filter_record_batch(batch, &BooleanArray::from(is_kept)).map_err(invalid)?);
        }
        decoded.messages.retain(|message| misfits.binary_search_by_key(message, |misfit| misfit.0).is_err());
        decoded.rows = screened;
        misfits.iter().try_for_each(|(message, reason)| self.reject(*message, reason.clone()))?;
        Ok(!misfits.is_empty())
    }
}
