//! An HTTP server on hyper, with TLS by tokio-rustls if it is given a certificate.
//!
//!     http_server --iface eth1 --port 8080
//!     http_server --iface eth1 --port 8443 --cert cert.pem --key key.pem
//!
//! It differs from a server on tokio's sockets only in making the engine and the listener, and in
//! resetting its connections on a signal.

#[path = "common/process.rs"]
mod process;

use std::error::Error;
use std::io;
use std::net::Ipv6Addr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use longhaul::{Cidr, Datapath, Engine, TcpListener, TcpStream};
use longhaul_lab::units;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

type Failure = Box<dyn Error + Send + Sync>;

const MOST_LINES: u32 = 1_000_000;

/// Serves HTTP over Longhaul: a greeting at /, and the numbers from 1 to N at /count/N.
#[derive(Parser)]
#[command(name = "http_server")]
struct Arguments {
    /// The network interface
    #[arg(long, value_name = "IF")]
    iface: String,
    /// An address of the stack's own, such as 10.0.0.2/24, outside the firewall [default: share the host's]
    #[arg(long, value_name = "CIDR")]
    addr: Option<Cidr>,
    /// How frames get to the NIC: xdp, offload or auto [default: LONGHAUL_DATAPATH, or auto]
    #[arg(long, value_name = "NAME")]
    datapath: Option<Datapath>,
    /// Open connections without the consent of the host's firewall
    #[arg(long)]
    bypass_firewall: bool,
    /// Send no faster than this, such as 2Gbit
    #[arg(long, value_name = "RATE", value_parser = units::rate)]
    max_rate: Option<f64>,
    /// The port to listen on; 0 takes any free one
    #[arg(long, value_name = "P")]
    port: u16,
    /// Speak TLS with this certificate chain
    #[arg(long, value_name = "PEM", requires = "key")]
    cert: Option<PathBuf>,
    /// The certificate's private key
    #[arg(long, value_name = "PEM", requires = "cert")]
    key: Option<PathBuf>,
}

fn main() -> ExitCode {
    process::main(run(Arguments::parse()))
}

async fn run(arguments: Arguments) -> Result<(), Failure> {
    let tls = arguments.cert.zip(arguments.key).map(|(cert, key)| acceptor(&cert, &key));
    let tls = tls.transpose()?;

    let mut builder = Engine::builder(arguments.iface).bypass_firewall(arguments.bypass_firewall);
    if let Some(datapath) = arguments.datapath {
        builder = builder.datapath(datapath);
    }
    if let Some(address) = arguments.addr {
        builder = builder.address(address);
    }
    if let Some(rate) = arguments.max_rate {
        builder = builder.max_rate(rate as u64);
    }
    let engine = builder.spawn()?;
    match process::until_signalled(&engine, listen(&engine, arguments.port, tls)).await {
        // That is how a service is meant to end.
        Err(error) if error.kind() == io::ErrorKind::Interrupted => Ok(()),
        outcome => Ok(outcome?),
    }
}

async fn listen(engine: &Engine, port: u16, tls: Option<TlsAcceptor>) -> io::Result<()> {
    let listener = TcpListener::bind(engine, (Ipv6Addr::UNSPECIFIED, port)).await?;
    process::note(format_args!("listening on port {}", listener.local_addr()?.port()));
    process::note(format_args!("using the {} data path", engine.mode().datapath));
    loop {
        let (stream, _) = listener.accept().await?;
        // A client that fails harms only itself.
        tokio::spawn(serve(stream, tls.clone()));
    }
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds quickly")]
fn acceptor(cert: &Path, key: &Path) -> Result<TlsAcceptor, Failure> {
    let chain = CertificateDer::pem_file_iter(cert).and_then(Iterator::collect);
    let chain = chain.map_err(|error| format!("{}: {error}", cert.display()))?;
    let key =
        PrivateKeyDer::from_pem_file(key).map_err(|error| format!("{}: {error}", key.display()))?;
    let config = ServerConfig::builder_with_provider(ring::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)?;
    Ok(Arc::new(config).into())
}

async fn serve(stream: TcpStream, tls: Option<TlsAcceptor>) -> Result<(), Failure> {
    stream.set_nodelay(true)?;
    match tls {
        Some(tls) => speak_http(tls.accept(stream).await?).await,
        None => speak_http(stream).await,
    }
}

async fn speak_http(stream: impl AsyncRead + AsyncWrite + Unpin) -> Result<(), Failure> {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new());
    Ok(http.serve_connection(TokioIo::new(stream), service_fn(respond)).await?)
}

async fn respond(request: Request<Incoming>) -> hyper::http::Result<Response<String>> {
    let path = request.uri().path();
    let (status, body) = match path.strip_prefix("/count/").map(str::parse) {
        _ if path == "/" => (StatusCode::OK, "Hello from Longhaul\n".into()),
        Some(Ok(last @ ..=MOST_LINES)) => {
            (StatusCode::OK, (1..=last).map(|number| format!("{number}\n")).collect())
        }
        _ => (StatusCode::NOT_FOUND, format!("Try / or /count/N, with N up to {MOST_LINES}\n")),
    };
    Response::builder().status(status).header("content-type", "text/plain").body(body)
}
