//! The findings as JSON.

use longhaul::Datapath;
use serde_json::{Value, json};

use super::figure::{Figure, GOODPUT, Series};
use super::findings::{Findings, Link, Place, cpu_model, kernel_release};
use super::row::{Method, Row, Sender, Stack};

impl Findings {
    pub(super) fn to_json(&self) -> Value {
        let Link { interface, driver, bus, speed_bps } = &self.link;
        let mode = self.modes.first();
        // The rows that set the first data path beside the kernel.
        let beside = |is_wanted: fn(&Row) -> bool| {
            self.series.iter().filter(move |series| {
                let datapath = self.datapath_of(&series.row);
                is_wanted(&series.row)
                    && (datapath.is_none() || datapath == mode.map(|mode| mode.datapath))
            })
        };
        let bulk = beside(
            |row| matches!(row, Row::Bulk(load) if !load.is_mixed() && load.method != Method::ZeroCopy),
        );
        let ceiling = beside(|row| matches!(row, Row::Ceiling(_))).next();
        let round_trips = beside(|row| matches!(row, Row::RoundTrip { .. }));
        json!({
            "version": 1,
            "longhaul": env!("CARGO_PKG_VERSION"),
            "debug_build": cfg!(debug_assertions),
            "kernel": kernel_release(),
            "cpu": cpu_model(),
            "interface": interface.name,
            "driver": driver,
            "bus": bus,
            "speed_bps": speed_bps,
            "mtu": interface.mtu,
            "queues": interface.receive_queues,
            "datapath": mode.map(|mode| mode.datapath.name()),
            "datapaths": Vec::from_iter(self.modes.iter().map(|mode| mode.datapath.name())),
            "native_xdp": mode.is_some_and(|mode| mode.native),
            "zero_copy": mode.is_some_and(|mode| mode.zero_copy),
            "peer": if let Place::Peer(peer) = &self.place { Some(peer) } else { None },
            "long_path": if let Place::Wire(emulation) = &self.place { Some(emulation) } else { None },
            "cc": Vec::from_iter(self.algorithms.iter().map(ToString::to_string)).join(","),
            "seconds": self.time.as_secs_f64(),
            "rounds": self.rounds(),
            "rows": Vec::from_iter(self.series.iter().map(|series| self.row(series))),
            "bulk": Vec::from_iter(bulk.map(|series| self.row(series))),
            "ceiling_bps": ceiling.map(|series| figures(series, GOODPUT)),
            "round_trips": Vec::from_iter(round_trips.map(|series| self.row(series))),
            "verdicts": self.verdicts(),
        })
    }

    fn datapath_of(&self, row: &Row) -> Option<Datapath> {
        match row.datapath()? {
            Datapath::Auto => self.modes.first().map(|mode| mode.datapath),
            datapath => Some(datapath),
        }
    }

    fn row(&self, series: &Series) -> Value {
        let name = |stack| if stack == Stack::Kernel { "kernel" } else { "longhaul" };
        let mut object = match &series.row {
            Row::Bulk(load) => json!({
                "stack": name(load.sender),
                "batching": load.method != Method::Unbatched,
                "connections": load.connections,
            }),
            Row::RoundTrip { stack, busy_poll } => {
                json!({ "stack": name(*stack), "busy_poll": busy_poll })
            }
            Row::LongPath(trial) => json!({
                "stack": name(trial.sender.stack()),
                "cc": trial.sender.algorithm(),
                "tuned": trial.sender == Sender::TunedKernel,
                "loaded": trial.loaded,
                "rate_bps": trial.path.rate_bps,
                "rtt_s": trial.path.rtt.as_secs_f64(),
                "loss": trial.path.loss,
                "runs_counted": series.values(GOODPUT).flatten().count(),
            }),
            _ => json!({}),
        };
        object["name"] = series.row.to_string().into();
        object["datapath"] = self.datapath_of(&series.row).map(Datapath::name).into();
        for (figure, _) in series.runs.iter().flatten() {
            if object.get(figure.key).is_none() {
                object[figure.key] = figures(series, *figure);
            }
        }
        object
    }
}

fn figures(series: &Series, figure: Figure) -> Value {
    let median = series.spread(figure).map(|spread| spread.median);
    json!({ "median": median, "runs": Vec::from_iter(series.values(figure)) })
}
