//! A TCP SACK scoreboard whose cost per ACK does not grow with the window.
//!
//! [`Scoreboard`] is the sender's record of what is in flight, lost and selectively acknowledged.
//! [`Reassembly`] is the receiver's record of what arrived out of order. Both deal in 64-bit
//! stream offsets, hold no payload, and allocate nothing until there is a hole.
//!
//! ```
//! use longhaul_sack::{Reassembly, Scoreboard};
//!
//! let mut sender = Scoreboard::new(0);
//! let mut receiver = Reassembly::new(0);
//!
//! // The second of five segments is dropped.
//! sender.on_send(5000);
//! receiver.insert(0..1000);
//! receiver.insert(2000..5000);
//!
//! let blocks: Vec<_> = receiver.sack_blocks().collect();
//! let summary = sender.on_ack(receiver.next(), &blocks, |_| {});
//! assert_eq!(summary.delivered, 4000);
//!
//! let boundary = sender.duplicate_threshold_boundary(3, 1000);
//! sender.mark_lost_below(boundary);
//! assert_eq!(sender.next_lost(), Some(1000..2000));
//!
//! sender.on_retransmit(1000..2000, 1);
//! assert_eq!((sender.lost(), sender.in_flight()), (0, 1000));
//! ```

mod queue;
mod range_map;
mod reassembly;
mod scoreboard;

#[doc(hidden)]
pub use queue::Queue;
pub use reassembly::{Inserted, Reassembly};
pub use scoreboard::{AckSummary, Delivered, Scoreboard};

/// The most SACK blocks that fit a TCP header (RFC 2018 section 3).
const MAX_BLOCKS: usize = 4;
