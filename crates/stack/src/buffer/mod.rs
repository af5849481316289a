//! The bytes of streams, in chunks of up to a burst that come from one pool.

mod chunk;
mod pool;
mod queue;
mod receive;

pub use chunk::Chunk;
pub(crate) use pool::Charge;
pub use pool::Pool;
pub use queue::{Queue, Slices};
pub(crate) use receive::ReceiveBuffer;
