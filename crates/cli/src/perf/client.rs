//! The client's side of a test.

use std::io;
use std::pin::pin;

use anyhow::{Context, Result, bail};
use tokio::io::AsyncWriteExt;

use super::control::{State, new_cookie, promptly};
use super::parameters::Parameters;
use super::record::Record;
use super::session::Session;
use super::socket::Socket;

#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Control,
    Data,
}

/// Runs one test on the connections that `connect` opens, unless `interrupt` comes first.
pub(crate) async fn run<S: Socket>(
    connect: impl AsyncFn(Purpose) -> io::Result<S>,
    parameters: Parameters,
    record: &mut Record,
    interrupt: impl Future<Output = ()>,
) -> Result<()> {
    (record.parameters, record.cookie) = (parameters, new_cookie()?);
    let cookie = record.cookie;
    let open = async |purpose| {
        let socket = promptly("an answer", async { Ok(connect(purpose).await?) }).await;
        let mut socket = socket.context("unable to connect to server")?;
        socket.write_all(&cookie).await?;
        Ok(socket)
    };
    let mut interrupt = pin!(interrupt);
    let control = tokio::select! {
        control = open(Purpose::Control) => control?,
        () = &mut interrupt => bail!("interrupt - the client has terminated"),
    };
    let mut session = Session::new(control, record);
    let outcome = tokio::select! {
        outcome = converse(&mut session, open) => Some(outcome),
        () = interrupt => None,
    };
    session.close(outcome).await
}

async fn converse<S: Socket>(
    session: &mut Session<'_, S>,
    open: impl AsyncFn(Purpose) -> Result<S>,
) -> Result<()> {
    session.control.0.disable_nagle()?;
    session.control.expect(State::ParameterExchange).await?;
    session.control.send_message(&session.record.parameters.to_message()).await?;
    session.record.introduce(&session.control.0).await?;
    session.control.expect(State::CreateStreams).await?;
    let count = session.record.parameters.streams;
    for _ in 0..count {
        // One by one, because the server numbers them as they arrive.
        session.add_stream(open(Purpose::Data).await?).await?;
    }
    session.control.expect(State::TestStart).await?;
    session.control.expect(State::TestRunning).await?;
    session.transfer().await?;
    session.sample(true).await?;

    let Session { control, streams, record } = session;
    control.send_state(State::TestEnd).await?;
    streams.finish().await;
    let exchange = async {
        control.expect(State::ExchangeResults).await?;
        control.send_message(&record.results()).await?;
        record.remote = Some(control.results(count).await?);
        control.expect(State::DisplayResults).await?;
        control.send_state(State::Done).await
    };
    tokio::select! {
        biased;
        outcome = exchange => outcome,
        never = streams.drain() => never,
    }
}
