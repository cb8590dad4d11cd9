//! The steps of a counterexample, in plain words.

use drawstring_kernel::changes::Effect;
use drawstring_kernel::returns::WITHDRAWN;
use drawstring_kernel::terms::file_name::split_path;
use drawstring_kernel::terms::{InstantName, State};

use crate::scope::Service;
use crate::step::{Move, Step};
use crate::storage::{HISTORY, TIMELINE, model_time};
use crate::world::{NAMES, Request, Task, World};

impl World {
    /// The step from this state to `after`.
    pub fn tell(&self, (id, step): Step, after: &Self) -> String {
        let actor = &self.actors[id];
        let what = match (step, actor.request().map(|request| &**request), &actor.next) {
            (Move::Land(number), ..) => return format!("a late request {}", tell_request(&self.late[number])),
            (Move::Begin(write), ..) => format!("takes a snapshot, to {write}"),
            (Move::Schedule(_), ..) if self.services_left[0] == Service::Feed => "reads incrementally".into(),
            (Move::Schedule(_), ..) => format!("locks and plans the {}", self.services_left[0]),
            (Move::Resume(time), ..) => format!("takes up instant {}", model_time(time)),
            (Move::RollBack, ..) => "locks and plans a rollback".into(),
            (Move::TakeOver, ..) => "takes the lease over, with its record".into(),
            (Move::Crash, ..) => "crashes".into(),
            (Move::Stall, ..) => "pauses until its lease can be taken".into(),
            (Move::Pause, ..) => "pauses until it is taken for dead".into(),
            (Move::Delay, ..) => "gets no reply to its next request".into(),
            (Move::BreakLock, ..) => "gives up waiting and releases another's lock".into(),
            (_, Some(Request::Decide(_)), _) if after.actors[id].is_idle() => "is refused by the lease".into(),
            (_, Some(request), _) => tell_request(request),
            (_, _, Task::Execute(time, _)) => format!("lists what instant {} deletes", model_time(*time)),
            _ if after.actors[id].is_idle() => "locks, checks and aborts".into(),
            (_, _, Task::StartWrite(_)) => "locks and takes a requested time".into(),
            _ => "locks, checks and takes a completion time".into(),
        };
        format!("{} {what}", NAMES[id])
    }
}

fn tell_request(request: &Request) -> String {
    let effect = match request {
        Request::Decide(_) => return "records its change in the lease".into(),
        Request::Put(name, _) => return format!("writes {name}"),
        Request::Delete(name) => return format!("deletes {name}"),
        Request::Apply(effect) => effect,
    };
    let (folder, name) = split_path(effect.path());
    let Some(InstantName { time, completion, action, state }) = InstantName::parse(name) else {
        return if folder == HISTORY { "adds to the history" } else { "replaces the properties" }.into();
    };
    let place = if [TIMELINE, WITHDRAWN].contains(&folder) { "" } else { " in the metadata table" };
    let instant = format!("{action} {}{place}", model_time(time));
    match (effect, state, completion) {
        _ if folder == WITHDRAWN => format!("withdraws {instant}"),
        (Effect::Delete { .. }, ..) => format!("deletes the {state} file of {instant}"),
        (_, _, Some(completion)) => format!("completes {instant} at {}", model_time(completion)),
        (_, State::Requested, _) => format!("requests {instant}"),
        _ => format!("marks {instant} inflight"),
    }
}
