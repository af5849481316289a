use std::process::{Child, Command};
use std::thread::{self, JoinHandle};

use crate::must;

/// A network namespace without a name, so that it vanishes with the process however that ends.
#[derive(Clone, Debug)]
pub struct Namespace(pub(crate) longhaul_netns::Namespace);

impl Namespace {
    /// Creates a namespace that holds only a loopback interface.
    pub fn create() -> Self {
        Self(must(longhaul_netns::Namespace::create()))
    }

    /// Moves the calling thread here. Its new sockets, threads and children follow it.
    pub fn enter(&self) {
        must(self.0.enter());
    }

    /// Runs `work` inside and waits for it.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        must(self.0.run(work))
    }

    /// Runs `work` on a new thread inside.
    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> JoinHandle<T> {
        let namespace = self.clone();
        thread::spawn(move || {
            namespace.enter();
            work()
        })
    }

    /// Starts a program inside.
    pub fn start(&self, command: &mut Command) -> Child {
        must(self.0.start(command))
    }

    /// Runs a shell script inside and returns what it printed.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        must(self.0.shell(script))
    }

    /// A path that `ip link ... netns` accepts.
    pub fn path(&self) -> String {
        self.0.path()
    }
}
