//! The engine's own life cycle. Each kernel's file adds its methods.

use std::fmt;

use crate::simd::Token;
use crate::team::Team;
use crate::{Error, Isa};

/// An instruction set, a pool of threads and their scratch memory: what the kernels run on.
///
/// Make one and keep it. The first call at a shape may allocate scratch; repeats do not.
pub struct Engine {
    pub(crate) token: Token,
    pub(crate) team: Team,
}

impl Engine {
    /// An engine with the widest instruction set of this CPU. The calling thread counts as one of
    /// the `threads`, and a kernel uses fewer where more would be slower.
    ///
    /// # Errors
    /// If `threads` is zero, or the system refuses to start that many.
    pub fn new(threads: usize) -> Result<Self, Error> {
        Self::with_isa(Isa::detect(), threads)
    }

    /// An engine that uses exactly this instruction set.
    ///
    /// # Errors
    /// If this CPU lacks it, and as [`Engine::new`].
    pub fn with_isa(isa: Isa, threads: usize) -> Result<Self, Error> {
        let token = Token::new(isa).ok_or(Error::UnavailableIsa(isa))?;
        Ok(Self { token, team: Team::new(threads)? })
    }

    /// The instruction set that the kernels run on.
    pub fn isa(&self) -> Isa {
        self.token.isa()
    }

    /// The most threads that a kernel uses, counting the caller.
    pub fn threads(&self) -> usize {
        self.team.threads()
    }

    /// Puts the workers to sleep now, so that they take no cycles from other work. Left alone,
    /// they spin for a millisecond after a call. The next threaded call wakes them.
    pub fn park(&mut self) {
        self.team.park();
    }

    /// Wakes as many workers as there are other cores, and waits some milliseconds at most until they
    /// run there.
    ///
    /// Any call wakes the threads that it needs, but does not wait for them. Use this before a call
    /// that is timed, or that must not be slow.
    pub fn wake(&mut self) {
        self.team.wake();
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine")
            .field("isa", &self.isa())
            .field("threads", &self.threads())
            .finish()
    }
}
