//! Bytes into text, for traces and scenario files alike.

use std::io::{self, BufRead, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{UTF_8, WINDOWS_1252};
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

pub(crate) type Decoded<R> = DecodeReaderBytes<R, Vec<u8>>;

/// `input` as UTF-8. Its byte-order mark gives its encoding, or else what it has buffered.
pub(crate) fn decoded<R: BufRead>(mut input: R) -> io::Result<Decoded<R>> {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(input.fill_buf()?, false);
    // Windows-1252 is the only code page that we read. Free to pick, it takes `µs` for Chinese.
    let is_utf8 = detector.guess(None, Utf8Detection::Allow) == UTF_8;
    let encoding = if is_utf8 { UTF_8 } else { WINDOWS_1252 };
    Ok(DecodeReaderBytesBuilder::new().encoding(Some(encoding)).bom_override(true).build(input))
}

/// The text of a whole file.
pub fn decode(bytes: &[u8]) -> String {
    let mut text = String::new();
    let read = decoded(bytes).and_then(|mut input| input.read_to_string(&mut text));
    read.expect("reading from memory cannot fail, and the decoder writes UTF-8");
    text
}

#[cfg(test)]
mod tests {
    use super::decode;

    #[test]
    fn windows_1252_is_not_taken_for_another_encoding() {
        for word in ["20 µs", "©®", "São João, ação", "5 €", "“a” – b…", "ÄÖÜ"]
        {
            let text = format!("name = \"{word}\"\n").repeat(20);
            assert_eq!(decode(text.as_bytes()), text);
            assert_eq!(decode(&encoding_rs::WINDOWS_1252.encode(&text).0), text);
        }
    }
}
