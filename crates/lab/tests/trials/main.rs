//! Simulation testing: whole hosts, with frames and pools, on random networks of the lab's links.
//! Each trial follows from its seed alone; `docs/testing.md` says how to run and replay them.

mod application;
mod ledger;
mod machine;
mod middlebox;
mod network;
mod plan;
mod stream;
mod trial;
mod verdict;

use std::collections::BTreeMap;

use longhaul_testkit::for_each_seed;

use plan::Plan;
use trial::Trial;

#[test]
fn every_byte_arrives_or_a_fault_explains_why_not() {
    let (mut trials, mut seen) = (0, BTreeMap::<_, u64>::new());
    for_each_seed(400, |dice| {
        let plan = Plan::any(dice);
        for (what, count) in Trial::new(&plan, dice.fork()).run() {
            *seen.entry(what).or_default() += count;
        }
        trials += 1;
    });
    println!("{trials} trials: {seen:#?}");
    // Trials in which nothing happens would prove nothing.
    let missing: Vec<_> = seen.iter().filter(|(_, count)| **count == 0).collect();
    assert!(trials < 400 || missing.is_empty(), "never seen: {missing:?}");
}
