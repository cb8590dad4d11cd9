//! Makes one record of a write's rows of one key, under a merge rule for which it is not enough to pick the winner.

use arrow::array::AsArray;
use foldhash::fast::FixedState;
use hashbrown::HashMap;

use super::Operation;
use super::stage::{Role, Staged};
use crate::Result;
use crate::context::Context;
use crate::files::FileLayout;
use crate::read::{Blend, Stack};
use crate::rows::Precedence;
use crate::rows::ranges::{self, Loaded};
use crate::spool::{Chunk, Spool};

const BATCH_ROWS: usize = 8192;

#[derive(Clone)]
pub(super) struct Reducer {
    precedence: Precedence,
    blend: Option<Blend>,
}

impl Reducer {
    /// `None` where routing picks the right row by itself.
    pub fn of(context: &Context, staged: &Staged, layout: &FileLayout) -> Result<Option<Self>> {
        let (rule, blend) = (&context.config.rule, Blend::of(context, &layout.avro)?);
        let is_needed = (blend.is_some() || rule.ordering_in_write != rule.ordering)
            && staged.deduplicates
            && staged.role == Role::Records
            && staged.operation != Operation::Delete;
        Ok(is_needed.then(|| Self { precedence: staged.precedence_by(context, &rule.ordering_in_write), blend }))
    }

    /// It may block.
    pub fn reduce(&self, spool: &Spool, chunks: Vec<Chunk>, limit_bytes: usize) -> Result<Vec<Chunk>> {
        let mut reduced = Vec::new();
        for range in ranges::split(spool, chunks, &[0], limit_bytes)?.iter().filter(|range| !range.chunks.is_empty()) {
            let rows = Loaded::new(&range.chunks)?;
            let stacks = self.stacks(&rows)?;
            let Some(blend) = self.blend.as_ref().filter(|_| stacks.len() < rows.len()) else {
                reduced.extend(rows.keep(spool, &Vec::from_iter(stacks.iter().map(Stack::winner)))?);
                continue;
            };
            let gather = |stacks: &[&Stack<u32>], depth: usize| {
                rows.gather(&Vec::from_iter(stacks.iter().map(|stack| stack.versions[depth])))
            };
            for stacks in stacks.chunks(BATCH_ROWS) {
                reduced.push(spool.keep(blend.rows(stacks, gather)?)?);
            }
        }
        Ok(reduced)
    }

    /// One for each key, in the order of their first rows.
    fn stacks(&self, rows: &Loaded) -> Result<Vec<Stack<u32>>> {
        let (keys, contenders) = (rows.column(|batch| Ok(batch.column(0).clone()))?, self.precedence.contenders(rows)?);
        let (mut places, mut stacks) = (HashMap::<_, _, FixedState>::default(), Vec::<Stack<u32>>::new());
        for (row, key) in (0_u32..).zip(keys.as_string::<i32>()) {
            let place = *places.entry(key).or_insert(stacks.len());
            let Some(stack) = stacks.get_mut(place) else {
                stacks.push(Stack::of(row));
                continue;
            };
            let (earlier, later) = (stack.winner() as usize, row as usize);
            let wins = contenders.replaces(contenders.value(earlier), later);
            if self.blend.is_some() && !contenders.is_delete(earlier) && !contenders.is_delete(later) {
                stack.add(row, wins);
                // The only meta columns here are the key and the partition, which is the winner's.
                stack.latest = stack.winner();
            } else if wins {
                *stack = Stack::of(row);
            }
        }
        Ok(stacks)
    }
}
