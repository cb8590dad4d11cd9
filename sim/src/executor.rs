//! The two executors that can host a run. Neither decides anything: the schedule does.

use std::time::Duration;

use futures::future::BoxFuture;

/// Long enough that it only ends once every task is waiting at a gate. It is not the simulated clock.
const SETTLE: Duration = Duration::from_millis(10);

/// What polls the tasks of a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Executor {
    /// madsim, which polls ready tasks in a random order and traps stray threads, clocks and entropy.
    #[cfg(madsim)]
    #[default]
    Madsim,
    /// Tokio on one thread, with its clock paused.
    #[cfg_attr(not(madsim), default)]
    Tokio,
}

impl Executor {
    /// The executors of this build, the default first.
    pub const ALL: &[Self] = &[
        #[cfg(madsim)]
        Self::Madsim,
        Self::Tokio,
    ];

    /// The name that the command line uses.
    pub fn name(self) -> &'static str {
        match self {
            #[cfg(madsim)]
            Self::Madsim => "madsim",
            Self::Tokio => "tokio",
        }
    }

    /// Runs `main` on a fresh thread, because a reused one would carry hash seeds over from the last run.
    #[cfg_attr(not(madsim), allow(unused_variables))]
    pub(crate) fn block_on<T: Send>(self, seed: u64, main: impl AsyncFnOnce() -> T + Send) -> T {
        let run = move || match self {
            #[cfg(madsim)]
            Self::Madsim => {
                madsim::runtime::Runtime::with_seed_and_config(seed, madsim::Config::default()).block_on(main())
            }
            Self::Tokio => tokio::runtime::Builder::new_current_thread()
                .enable_time()
                .start_paused(true)
                .build()
                .expect("a runtime without I/O always builds")
                .block_on(main()),
        };
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(16 << 20).spawn_scoped(scope, run);
            thread
                .expect("the system can start a thread")
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    pub(crate) fn spawn(self, task: BoxFuture<'static, ()>) {
        match self {
            #[cfg(madsim)]
            Self::Madsim => drop(madsim::task::spawn(task)),
            Self::Tokio => drop(tokio::spawn(task)),
        }
    }

    /// Returns once no task can move.
    pub(crate) async fn settle(self) {
        match self {
            #[cfg(madsim)]
            Self::Madsim => madsim::time::sleep(SETTLE).await,
            Self::Tokio => tokio::time::sleep(SETTLE).await,
        }
    }
}
