//! A stream that is as quick to make and to check as a copy, yet shows any byte out of place.

use std::io;
use std::sync::LazyLock;

use longhaul::WriteHalf;
use tokio::io::{
    AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt,
};

/// A prime, so that no slip by a segment, a buffer or 2^32 goes unnoticed.
const PERIOD: usize = 1_000_003;
const LONGEST_PIECE: usize = 128 * 1024;

static BYTES: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut state = 1_u64;
    let mut next = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 56) as u8
    };
    (0..PERIOD).map(|_| next()).collect::<Vec<_>>().repeat(2)
});

/// Up to a million bytes of the stream.
pub(crate) fn at(offset: u64, length: usize) -> &'static [u8] {
    &BYTES[(offset % PERIOD as u64) as usize..][..length]
}

pub(crate) async fn write(stream: &mut (impl AsyncWrite + Unpin), length: u64) -> io::Result<()> {
    for offset in (0..length).step_by(LONGEST_PIECE) {
        stream.write_all(at(offset, (length - offset).min(LONGEST_PIECE as u64) as usize)).await?;
    }
    Ok(())
}

/// Checks the stream to its end, and gives its length.
pub(crate) async fn verify(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<u64> {
    let (mut buffer, mut offset) = (vec![0; LONGEST_PIECE], 0);
    while let length @ 1.. = stream.read(&mut buffer).await? {
        assert!(buffer[..length] == *at(offset, length), "wrong bytes after offset {offset}");
        offset += length as u64;
    }
    Ok(offset)
}

/// Writes into the frames that the stream lends, and finishes it.
pub(crate) async fn write_in_place(stream: &mut WriteHalf, length: u64) -> io::Result<()> {
    let mut offset = 0;
    while offset < length {
        let limit = (length - offset) as usize;
        let fill = |buffer: &mut [u8]| {
            buffer.copy_from_slice(at(offset, buffer.len()));
            offset += buffer.len() as u64;
            buffer.len()
        };
        stream.write_with(limit, fill).await?;
    }
    stream.finish().await
}

/// Like [`verify`], in the frames that the stream lends.
pub(crate) async fn verify_in_place(stream: &mut (impl AsyncBufRead + Unpin)) -> io::Result<u64> {
    let mut offset = 0;
    while let data @ [_, ..] = stream.fill_buf().await? {
        let length = data.len();
        assert!(data == at(offset, length), "wrong bytes after offset {offset}");
        stream.consume(length);
        offset += length as u64;
    }
    Ok(offset)
}

/// Sends `length` bytes and a FIN, and checks that exactly those arrive.
pub(crate) async fn transfer(
    from: &mut (impl AsyncWrite + Unpin),
    to: &mut (impl AsyncRead + Unpin),
    length: u64,
) {
    let send = async {
        write(from, length).await?;
        from.shutdown().await
    };
    let ((), received) = tokio::try_join!(send, verify(to)).unwrap();
    assert_eq!(received, length);
}
