//! What becomes of one request, and of one reply.

use std::sync::Arc;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use drawstring::env::PutMode;
use s3s::{S3Result, s3_error};

use super::endpoint::{Arrival, etag};
use super::run::{Member, Run};
use super::{Event, parse};
use crate::check::{Change, Check};
use crate::client::Outcome;
use crate::run::{Going, Stop, What};
use crate::schedule::{Fault, Operation};
use crate::world::path::{self, Kind};
use crate::world::{Files, Request};

/// How often a request that has failed fails again, so that the error outlasts a client's retries.
const REPEATS: u32 = 8;

impl Run<'_> {
    /// Takes in the next event. Only the `running` process has its requests to the lease wait, as steps can name them.
    pub(super) fn receive(&mut self, deadline: Instant, running: Option<usize>) -> Going {
        match self.gate.events.1.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(Event::Request(actor, arrival)) => self.admit(actor, arrival, running == Some(actor)),
            Ok(Event::Line(id, line)) => {
                let seat =
                    self.gate.seats.iter().position(|seat| seat.process.as_ref().is_some_and(|it| it.id() == id));
                seat.filter(|actor| *actor < self.members.len()).map_or(Ok(()), |actor| self.hear(actor, line))
            }
            Err(_) => Ok(()),
        }
    }

    /// A process that is held is only slow, so it keeps its heartbeats and its lease.
    fn admit(&mut self, actor: usize, arrival: Arrival, is_running: bool) -> Going {
        let request = &arrival.request;
        if arrival.table != self.table() || actor >= self.members.len() || self.gate.seats[actor].process.is_none() {
            // Hadoop looks at the folders above a table.
            if arrival.table.is_empty() && !request.is_visible() {
                _ = arrival.reply.send(Ok(Arc::default()));
            }
            return Ok(());
        }
        let keeps_alive = match request.path().map(path::kind) {
            Some(Kind::Heartbeat) => true,
            Some(Kind::Lease) => !is_running && request.is_visible() && self.holder == Some(actor),
            _ => false,
        };
        if !self.members[actor].is_paused && (keeps_alive || !self.is_busy(actor)) {
            return self.serve(actor, arrival, None, true);
        }
        self.members[actor].waiting.push_back(arrival);
        Ok(())
    }

    fn hear(&mut self, actor: usize, line: Option<Vec<u8>>) -> Going {
        let was_asked = self.members[actor].taken.take().is_some();
        let reply = parse(line).and_then(|it| if was_asked { Ok(it) } else { Err("the adapter spoke unasked".into()) });
        let mut reply = reply.map_err(|why| {
            self.gate.seats[actor].process = None;
            Check::NoPanic.fails(format!("{}: {why}", self.setup.actors[actor].name))
        })?;
        if let Some(what) = reply.unsupported.take() {
            self.gate.shortfall.declined = Some(what);
            return Err(Stop::Astray("a request that the adapter does not support".to_owned()));
        }
        let outcome = reply.outcome();
        (self.members[actor].outcome, self.members[actor].outage) = (Some(outcome.clone()), None);
        if let Some(operation) = self.members[actor].operation.take() {
            self.note(actor, false, What::Ends(outcome.clone()));
            if matches!((operation, &outcome), (Operation::Read(_), Outcome::Done)) {
                return Err(Check::Explained.fails("the reply to a read has neither rows nor an error"));
            }
            let verdict = self.judge.returned_outside(actor, &outcome);
            self.weigh(verdict)?;
        }
        while let Some(arrival) = self.members[actor].waiting.pop_front() {
            self.serve(actor, arrival, None, true)?;
        }
        Ok(())
    }

    pub(super) fn serve(&mut self, actor: usize, arrival: Arrival, fault: Option<Fault>, is_aside: bool) -> Going {
        let Arrival { request, reply, .. } = arrival;
        let (member, name) = (&mut self.members[actor], request.to_string());
        if !is_aside {
            member.polls = if request.asks_for_lock() { member.polls + 1 } else { 0 };
        }
        let outage = member.outage.as_mut().filter(|(failing, left)| *failing == name && *left > 0);
        let is_repeat = outage.map(|(_, left)| *left -= 1).is_some();
        fault.inspect(|fault| self.judge.suffer(actor, *fault, Some(&request)));
        self.judge.tally.actions += 1;
        self.note(actor, is_aside, What::Acts(request.clone(), fault.or(is_repeat.then_some(Fault::Error))));
        if fault == Some(Fault::Crash) {
            self.gate.seats[actor].process = None;
            let late = std::mem::take(&mut self.members[actor].late);
            self.members[actor] = Member::default();
            self.members[actor].late = late;
            return Ok(());
        }
        self.judge.attempt(actor, &request, false);
        let failed = || Err(s3_error!(InternalError, "a simulated fault"));
        let answer = match fault {
            None if is_repeat => failed(),
            None => self.perform(actor, &request)?,
            // The client's second try gets through, and so overtakes the first.
            Some(Fault::LatePut) => {
                self.members[actor].late.push_back(request);
                failed()
            }
            Some(fault) => {
                let is_lost = fault == Fault::LostReply;
                if is_lost {
                    drop(self.perform(actor, &request)?);
                }
                // A conditional put that is tried again must meet its own effect.
                let is_conditional =
                    matches!(&request, Request::Put { mode, .. } if !matches!(mode, PutMode::Overwrite));
                self.members[actor].outage = Some((name, REPEATS)).filter(|_| !(is_lost && is_conditional));
                failed()
            }
        };
        _ = reply.send(answer);
        Ok(())
    }

    /// Gives a request its effect, and shows that to the judge.
    pub(super) fn perform(&mut self, actor: usize, request: &Request) -> Going<S3Result<Arc<Files>>> {
        let Some(path) = request.path().filter(|_| request.is_visible()) else {
            return Ok(Ok(self.gate.files.clone()));
        };
        let (files, mut request) = (Arc::make_mut(&mut self.gate.files), request.clone());
        if let Request::Put { mode, .. } = &mut request {
            match (std::mem::replace(mode, PutMode::Overwrite), files.get(path)) {
                (PutMode::Replace(_), None) => return Ok(Err(s3_error!(NoSuchKey))),
                (PutMode::Replace(wanted), Some(bytes)) if wanted == etag(bytes) => {}
                (PutMode::Overwrite, _) | (PutMode::Create, None) => {}
                _ => return Ok(Err(s3_error!(PreconditionFailed))),
            }
        }
        let (changes, now) = (files.changes(), SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default());
        _ = files.serve(&request, now.as_millis() as i64);
        if files.changes() != changes {
            let change = Change { actor, path, kind: path::kind(path), is_put: !request.deletes(), overtaken_by: None };
            self.holder = if change.kind == Kind::Lease { Some(actor) } else { self.holder };
            let verdict = self.judge.observe_outside(&change, files);
            self.weigh(verdict)?;
        }
        Ok(Ok(self.gate.files.clone()))
    }

    /// Only wrong rows end a run. Of the other findings, the first of each check is kept.
    fn weigh(&mut self, verdict: Going) -> Going {
        match verdict {
            Err(Stop::Failed(failure)) if failure.read.is_none() => {
                self.judge.forget_strays();
                for finding in failure.findings {
                    if !self.broken.breaks(finding.check) {
                        self.broken.findings.push(finding);
                    }
                }
                Ok(())
            }
            other => other,
        }
    }
}
