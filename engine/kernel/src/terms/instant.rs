//! One action on the timeline, and the steps that it takes (T3).

use super::{Action, InstantName, InstantTime, State};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Instant {
    /// The requested time, which names the instant.
    pub time: InstantTime,
    /// The action as it was requested: a finished compaction is still a compaction.
    pub action: Action,
    /// The furthest state that it has reached.
    pub state: State,
    /// When it became visible. Where Hudi wrote it in table version 6, the requested time stands in.
    pub completion: Option<InstantTime>,
    /// Whether it has moved from the active timeline to the history.
    pub archived: bool,
    /// The names of its files on the active timeline, by state, as [version 8](crate::layout) has them.
    pub files: [Option<String>; 3],
}

impl Instant {
    /// An instant that has only the file `name`, whose text is `file`.
    pub fn of_file(name: InstantName, file: String) -> Self {
        let InstantName { time, completion, action, state } = name;
        let completion = (state == State::Completed).then_some(completion.unwrap_or(time));
        let mut files = <[Option<String>; 3]>::default();
        files[state as usize] = Some(file);
        Self { time, action, state, completion, archived: false, files }
    }

    /// A pending instant that has a file for each state up to `state`.
    pub fn pending(time: InstantTime, action: Action, state: State) -> Self {
        let file = |of| (of <= state).then(|| InstantName::pending(time, action, of).to_string());
        let files = [file(State::Requested), file(State::Inflight), None];
        Self { time, action, state, completion: None, archived: false, files }
    }

    /// An instant that only the history has.
    pub fn in_history(time: InstantTime, action: Action, completion: InstantTime) -> Self {
        let (state, completion) = (State::Completed, Some(completion));
        Self { time, action, state, completion, archived: true, files: Default::default() }
    }

    /// The same instant once it has its inflight file.
    pub fn inflight(&self) -> Self {
        let mut next = Self { state: State::Inflight, ..self.clone() };
        next.files[State::Inflight as usize] =
            Some(InstantName::pending(self.time, self.action, State::Inflight).to_string());
        next
    }

    /// The same instant once it has its completed file.
    pub fn completed_at(&self, completion: InstantTime) -> Self {
        let mut next = Self { state: State::Completed, completion: Some(completion), ..self.clone() };
        next.files[State::Completed as usize] =
            Some(InstantName::completed(self.time, Some(completion), self.action).to_string());
        next
    }

    /// What is left once all but its requested file have been deleted.
    pub fn requested_again(&self) -> Option<Self> {
        let files = [Some(self.file(State::Requested)?.to_owned()), None, None];
        Some(Self { state: State::Requested, completion: None, files, ..self.clone() })
    }

    pub fn is_completed(&self) -> bool {
        self.state == State::Completed
    }

    /// Whether it is a user's write, as opposed to a service.
    pub fn is_write(&self) -> bool {
        self.action.writes_files() && !self.action.reorganises()
    }

    /// Whether it is a compaction, a log compaction or a clustering that has not completed.
    pub fn is_pending_plan(&self) -> bool {
        self.action.reorganises() && !self.is_completed()
    }

    /// Whether it has completed, and only its requested time is known.
    pub fn lacks_completion_time(&self) -> bool {
        self.completion == Some(self.time)
    }

    pub fn completed_after(&self, time: InstantTime) -> bool {
        self.completion > Some(time)
    }

    pub fn file(&self, state: State) -> Option<&str> {
        self.files[state as usize].as_deref()
    }

    /// A savepoint shares its time with a commit, so the time alone does not identify an instant.
    pub fn id(&self) -> (InstantTime, Action) {
        (self.time, self.action.completes_as())
    }
}
