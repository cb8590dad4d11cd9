//! What each fault does to a request.

use drawstring::env::{PutMode, StoreError};

use super::record::What;
use super::{Going, Run};
use crate::client::Client;
use crate::schedule::{Fault, Step};
use crate::world::path::{self, Kind};
use crate::world::{Injected, Lane, Reply, Request, Response};

/// How many puts after the first a full disk refuses.
const FULL_FOR: u32 = 4;

impl Run {
    /// Lets the oldest of an actor's delayed puts take effect.
    pub async fn land(&mut self, actor: usize) -> Going {
        self.decide(Step::Land { actor: self.name(actor) });
        let (request, turn) = self.members[actor].late.remove(0);
        self.trace(actor, Lane::Background, What::Lands(request.clone()));
        self.judge.serves(Lane::Background);
        self.has_late_entries |= request.is_for_hbase();
        _ = self.perform(actor, &request, turn)?;
        self.settle().await
    }

    /// The reply to a request, unless its process dies.
    pub(super) fn answer(
        &mut self,
        actor: usize,
        lane: Lane,
        request: Request,
        turn: Option<u64>,
        fault: Option<Fault>,
    ) -> Going<Option<Reply>> {
        let is_full = fault.is_none() && self.full_for > 0 && matches!(request, Request::Put { .. });
        self.full_for -= u32::from(is_full);
        self.trace(actor, lane, What::Acts(request.clone(), if is_full { Some(Fault::FullDisk) } else { fault }));
        let is_overtaken = self.world.get().overtaker(turn).is_some();
        self.judge.attempt(actor, &request, is_overtaken);
        let failure = |cause: &str| {
            Ok(Some(Err(StoreError::failed(request.path().unwrap_or_default(), cause).with_source(Injected))))
        };
        let Some(fault) = fault.or(is_full.then_some(Fault::FullDisk)) else {
            return self.perform(actor, &request, turn).map(Some);
        };
        self.judge.suffer(actor, fault, Some(&request));
        match fault {
            Fault::Crash | Fault::TornFile => {
                if let (Fault::TornFile, Request::Put { path, bytes, mode }) = (fault, &request) {
                    let torn =
                        Request::Put { path: path.clone(), bytes: bytes.slice(..bytes.len() / 2), mode: mode.clone() };
                    _ = self.perform(actor, &torn, turn)?;
                }
                self.restart(actor);
                Ok(None)
            }
            Fault::Error => failure("the request failed"),
            Fault::LostReply => self.perform(actor, &request, turn).and_then(|_| failure("the connection was reset")),
            Fault::LatePut => {
                self.members[actor].late.push((request.clone(), turn));
                failure("the request timed out")
            }
            Fault::FullDisk => {
                self.full_for = if is_full { self.full_for } else { FULL_FOR };
                failure("no space left on the device")
            }
            Fault::DuplicateTask => {
                if let Some([marker, stub]) = second_attempt(&request) {
                    _ = self.perform(actor, &marker, None)?;
                    self.members[actor].late.push((stub, None));
                }
                self.perform(actor, &request, turn).map(Some)
            }
            Fault::Corruption => Ok(Some(self.perform(actor, &request, turn)?.map(corrupt))),
        }
    }

    pub(super) fn restart(&mut self, actor: usize) {
        let member = &mut self.members[actor];
        member.client.process.kill();
        member.deaths += 1;
        member.taken = None;
        member.client = Client::new(&self.world, self.executor, &self.setup, &self.without, actor, member.deaths);
    }
}

/// What a second attempt at a task leaves when it is killed: its marker, and the first bytes of its file, under a
/// write token of its own.
fn second_attempt(request: &Request) -> Option<[Request; 2]> {
    let Request::Put { path, bytes, .. } = request else { return None };
    let Kind::Data(file) = path::kind(path) else { return None };
    let path = path.replace(&format!("_{}", file.token), &format!("_{}{}", file.token, path::SECOND_ATTEMPT));
    let put = |path, length: usize| Request::Put { path, bytes: bytes.slice(..length), mode: PutMode::Overwrite };
    Some([put(path::marker(file.written, &path), 0), put(path, bytes.len().min(4))])
}

/// Cuts off the last third. Hudi's files have no checksum, so a flipped bit in a value is beyond any reader.
fn corrupt(response: Response) -> Response {
    match response {
        Response::Object(mut object) => {
            object.bytes.truncate(object.bytes.len() * 2 / 3);
            Response::Object(object)
        }
        other => other,
    }
}
