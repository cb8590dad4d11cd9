//! Positions along a Z-order or Hilbert curve.
//!
//! A value's coordinate is its quantile in a sample, so that columns of any type, range and skew weigh the same.

use std::sync::Arc;

use arrow::array::{FixedSizeBinaryArray, RecordBatch, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{Field, Schema};

use crate::options::{ClusterLayout, SORT_COLUMNS};
use crate::read::OrderingValues;
use crate::spool::Chunk;
use crate::{Error, Result};

/// Bits of one coordinate. Ten of them fit a 128-bit position.
const BITS: u32 = 12;
const MAX_DIMENSIONS: usize = (u128::BITS / BITS) as usize;
const SAMPLES: usize = 4 << BITS;

/// The positions of the named columns, if rows can be sorted by them.
pub(super) fn sort_columns(rows: &Schema, names: &[String], layout: ClusterLayout) -> Result<Vec<usize>> {
    if layout != ClusterLayout::Linear && names.len() > MAX_DIMENSIONS {
        return Err(Error::invalid(format!("a space-filling curve takes at most {MAX_DIMENSIONS} columns")));
    }
    let find = |name: &String| match rows.column_with_name(name) {
        Some((_, field)) if field.data_type().is_nested() => {
            Err(Error::invalid(format!("cannot sort by nested column `{name}`")))
        }
        Some((index, _)) => Ok(index),
        None => Err(Error::invalid(format!("cannot sort by `{name}` of {SORT_COLUMNS}: the table has no such column"))),
    };
    names.iter().map(find).collect()
}

pub(super) struct Curve {
    layout: ClusterLayout,
    /// Each column's position, and its sorted sample.
    axes: Vec<(usize, Vec<Vec<u8>>)>,
}

impl Curve {
    pub(super) fn fit(chunks: &[Chunk], columns: &[usize], layout: ClusterLayout) -> Result<Self> {
        let step = chunks.iter().map(Chunk::rows).sum::<usize>().div_ceil(SAMPLES).max(1);
        let mut axes: Vec<_> = columns.iter().map(|&column| (column, Vec::new())).collect();
        for chunk in chunks {
            let batch = chunk.load()?;
            // A fixed stride would miss most values of a column that cycles with the same period.
            let scatter = |start: usize| start + (start.wrapping_mul(0x9E37_79B9) >> 16) % step;
            let picks = (0..chunk.rows()).step_by(step).map(|start| scatter(start).min(chunk.rows() - 1) as u32);
            let picks = UInt32Array::from_iter_values(picks);
            for (column, sample) in &mut axes {
                let values =
                    OrderingValues::new(&[take(batch.column(*column), &picks, None).map_err(Error::invalid)?])?;
                sample.extend((0..picks.len()).map(|row| values.get(row).to_vec()));
            }
        }
        axes.iter_mut().for_each(|(_, sample)| sample.sort_unstable());
        Ok(Self { layout, axes })
    }

    /// `rows` with a last column that sorts them along the curve.
    pub(super) fn with_positions(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let columns = self.axes.iter().map(|(column, _)| OrderingValues::new(&[rows.column(*column).clone()]));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let mut point = vec![0; columns.len()];
        let positions = (0..rows.num_rows()).map(|row| {
            for ((coordinate, values), (_, sample)) in point.iter_mut().zip(&columns).zip(&self.axes) {
                let below = sample.partition_point(|sampled| sampled.as_slice() < values.get(row));
                *coordinate = ((below << BITS) / (sample.len() + 1)) as u32;
            }
            let position =
                if self.layout == ClusterLayout::Hilbert { hilbert(&mut point, BITS) } else { z_order(&point, BITS) };
            position.to_be_bytes()
        });
        let positions = Arc::new(FixedSizeBinaryArray::try_from_iter(positions).map_err(Error::invalid)?);
        let field = Field::new("curve position", arrow::array::Array::data_type(positions.as_ref()).clone(), false);
        let fields: Vec<_> = rows.schema_ref().fields().iter().cloned().chain([Arc::new(field)]).collect();
        let columns = rows.columns().iter().cloned().chain([positions as _]).collect();
        RecordBatch::try_new(Arc::new(Schema::new(fields)), columns).map_err(Error::invalid)
    }
}

/// The coordinates' bits, interleaved from the highest.
fn z_order(point: &[u32], bits: u32) -> u128 {
    let digits = (0..bits).rev().flat_map(|bit| point.iter().map(move |coordinate| coordinate >> bit & 1));
    digits.fold(0, |position, digit| position << 1 | u128::from(digit))
}

/// Skilling's method (2004): undo the reflections and rotations of each level, and read the result as a Gray code.
fn hilbert(point: &mut [u32], bits: u32) -> u128 {
    for level in (1..bits).rev() {
        let lower = (1 << level) - 1;
        for axis in 0..point.len() {
            if point[axis] >> level & 1 == 1 {
                point[0] ^= lower;
            } else {
                let differing = (point[0] ^ point[axis]) & lower;
                point[0] ^= differing;
                point[axis] ^= differing;
            }
        }
    }
    let gray = z_order(point, bits);
    [1, 2, 4, 8, 16, 32, 64].into_iter().fold(gray, |position, shift| position ^ position >> shift)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn z_order_interleaves_bits() {
        assert_eq!(z_order(&[0b101, 0b011], 3), 0b10_01_11);
    }

    #[test]
    fn the_hilbert_curve_visits_every_cell_by_single_steps() {
        for dimensions in [2, 3, 4] {
            let cell = |number: u32| (0..dimensions).map(|axis| number >> (3 * axis) & 7).collect::<Vec<_>>();
            let mut path: Vec<_> =
                (0..8_u32.pow(dimensions)).map(|number| (hilbert(&mut cell(number), 3), cell(number))).collect();
            path.sort();
            for (index, pair) in path.windows(2).enumerate() {
                assert_eq!(pair[0].0, index as u128);
                assert_eq!(pair[0].1.iter().zip(&pair[1].1).map(|(a, b)| a.abs_diff(*b)).sum::<u32>(), 1);
            }
        }
    }
}
