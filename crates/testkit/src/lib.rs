//! Random cases and forged frames, for Longhaul's own tests and fuzz targets.

mod configs;
pub mod connection;
mod detached;
mod dice;
pub mod forge;
mod seeds;

pub use configs::{any_config, any_multipath_config};
pub use detached::Detached;
pub use dice::Dice;
pub use seeds::for_each_seed;
