//! What the client asks for.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde_json::{Map, Value, json};

use super::control::{Code, Refusal};

// iperf3's own limits.
pub(super) const LONGEST_TEST: Duration = Duration::from_secs(86_400);
pub(super) const MOST_STREAMS: u64 = 128;
const LARGEST_BLOCK: u64 = 1 << 20;

/// The parameters that ask for a test that we do not run, with their flags. Any others are passed
/// over, as by iperf3's own server: each new version of its client sends more of them unasked.
const UNSUPPORTED: [(&str, &str); 19] = [
    ("udp", "-u"),
    ("sctp", "--sctp"),
    ("bidirectional", "--bidir"),
    ("omit", "-O"),
    ("blockcount", "-k"),
    ("bandwidth", "-b"),
    ("fqrate", "--fq-rate"),
    ("window", "-w"),
    ("MSS", "-M"),
    ("TOS", "-S"),
    ("flowlabel", "-L"),
    ("zerocopy", "-Z"),
    ("server_affinity", "-A"),
    ("get_server_output", "--get-server-output"),
    ("burst", "-b"),
    ("authtoken", "--username"),
    ("repeating_payload", "--repeating-payload"),
    ("mptcp", "--mptcp"),
    ("skip_rx_copy", "--skip-rx-copy"),
];

/// A test. With neither a time nor a byte count, it runs until the client ends it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Parameters {
    pub time: Option<Duration>,
    /// Over all streams.
    pub bytes: Option<u64>,
    pub streams: usize,
    /// The length of each read and write.
    pub block: usize,
    /// The client counts only whole blocks, as iperf3 does.
    pub whole_blocks: bool,
    pub reverse: bool,
    pub nodelay: bool,
    pub congestion: Option<String>,
}

impl Default for Parameters {
    fn default() -> Self {
        Self {
            time: None,
            bytes: None,
            streams: 1,
            block: 128 * 1024,
            whole_blocks: false,
            reverse: false,
            nodelay: false,
            congestion: None,
        }
    }
}

impl Parameters {
    /// The time as the protocol has it.
    pub(super) fn whole_seconds(&self) -> u64 {
        self.time.map_or(0, |time| time.as_secs_f64().ceil() as u64)
    }

    pub(super) fn to_message(&self) -> Value {
        let mut message = json!({
            "tcp": true,
            "omit": 0,
            "time": self.whole_seconds(),
            "num": self.bytes.unwrap_or(0),
            "blockcount": 0,
            "parallel": self.streams,
            "len": self.block,
            "client_version": super::json::VERSION,
        });
        // iperf3 takes a flag that is present as set, even if it is false.
        for (name, _) in
            [("reverse", self.reverse), ("nodelay", self.nodelay)].iter().filter(|flag| flag.1)
        {
            message[name] = true.into();
        }
        if let Some(name) = &self.congestion {
            message["congestion"] = name.as_str().into();
        }
        message
    }

    pub(super) fn from_message(message: &Map<String, Value>) -> Result<Self, Refusal> {
        let (mut parameters, mut refused) = (Self::default(), Vec::new());
        let version = message.get("client_version").and_then(Value::as_str);
        parameters.whole_blocks = version.is_some_and(|version| !version.starts_with("longhaul"));
        for (name, value) in message {
            let number = |range, code| number(name, value, range, code);
            match name.as_str() {
                "time" => {
                    let seconds = number(0..=LONGEST_TEST.as_secs(), Code::DURATION)?;
                    parameters.time = (seconds > 0).then(|| Duration::from_secs(seconds));
                }
                "num" => {
                    let bytes = number(0..=u64::MAX, Code::UNIMPLEMENTED)?;
                    parameters.bytes = (bytes > 0).then_some(bytes);
                }
                "parallel" => {
                    parameters.streams = number(1..=MOST_STREAMS, Code::STREAMS)? as usize
                }
                "len" => parameters.block = number(1..=LARGEST_BLOCK, Code::BLOCK)? as usize,
                "reverse" => parameters.reverse = true,
                "nodelay" => parameters.nodelay = true,
                "congestion" => parameters.congestion = Some(algorithm_name(value)?),
                // Clients send some numbers unasked, with 0 for off; but 0 is a core.
                name if value == 0 && name != "server_affinity" => {}
                name => refused.extend(UNSUPPORTED.iter().find(|(known, _)| *known == name)),
            }
        }
        if refused.is_empty() { Ok(parameters) } else { Err(unsupported(&refused)) }
    }
}

fn number(
    name: &str,
    value: &Value,
    range: RangeInclusive<u64>,
    code: Code,
) -> Result<u64, Refusal> {
    // cJSON prints large whole numbers with an exponent.
    let number = value.as_f64().filter(|number| *number >= 0.0 && number.fract() == 0.0);
    number.map(|number| number as u64).filter(|number| range.contains(number)).ok_or_else(|| {
        let (least, most) = range.into_inner();
        Refusal::new(
            code,
            format!("the client's `{name}` must be a whole number from {least} to {most}"),
        )
    })
}

fn algorithm_name(value: &Value) -> Result<String, Refusal> {
    let is_plain = |name: &&str| name.len() <= 200 && !name.contains(char::is_control);
    let name = value.as_str().filter(is_plain).map(str::to_owned);
    name.ok_or_else(|| {
        Refusal::new(Code::CONGESTION, "the client's `congestion` is no name".into())
    })
}

fn unsupported(parameters: &[&(&str, &str)]) -> Refusal {
    let listed: Vec<_> =
        parameters.iter().map(|(name, flag)| format!("`{name}` ({flag})")).collect();
    let reason = format!("the client must leave out what is not supported: {}", listed.join(", "));
    Refusal::new(Code::UNIMPLEMENTED, reason)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(message: Value) -> Result<Parameters, String> {
        Parameters::from_message(message.as_object().unwrap())
            .map_err(|refusal| refusal.to_string())
    }

    #[test]
    fn what_is_written_reads_back() {
        let full = Parameters {
            bytes: Some(1 << 50),
            streams: 8,
            reverse: true,
            nodelay: true,
            congestion: Some("reno".into()),
            ..Parameters::default()
        };
        for parameters in [Parameters::default(), full] {
            assert_eq!(read(parameters.to_message()), Ok(parameters));
        }
    }

    #[test]
    fn flags_count_by_their_presence() {
        assert!(read(json!({"reverse": false})).unwrap().reverse);
        assert!(read(json!({"udp": false})).unwrap_err().contains("`udp` (-u)"));
        assert_eq!(read(json!({"omit": 0, "bandwidth": 0})), Ok(Parameters::default()));
    }

    #[test]
    fn what_a_newer_client_adds_is_passed_over() {
        let message = json!({"tcp": true, "client_version": "3.99", "novel_size": 65507});
        assert_eq!(read(message), Ok(Parameters { whole_blocks: true, ..Parameters::default() }));
    }

    #[test]
    fn a_wrong_type_or_size_is_refused_by_name() {
        for name in ["time", "num", "parallel", "len", "congestion", "window"] {
            for value in
                [json!(-1), json!(0.5), json!("\u{1b}"), json!(null), json!([1]), json!({})]
            {
                assert!(read(json!({name: value})).unwrap_err().contains(name), "{name} {value}");
            }
        }
        for (name, value) in [("time", 1e300), ("parallel", 129.0), ("parallel", 0.0), ("len", 2e6)]
        {
            assert!(read(json!({name: value})).unwrap_err().contains(name));
        }
    }
}
