//! Gathers a packet that is longer than a UMEM buffer, and so arrives as a chain of descriptors.
//! The kernel may publish a chain in parts, and a batch may end inside one.

#[derive(Default)]
pub(super) struct Chain {
    bytes: Vec<u8>,
    state: State,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Empty,
    Begun,
    /// The rest of the chain must not pass for a packet.
    Lost,
}

impl Chain {
    /// Adds a descriptor's bytes, which are `None` if it points outside its buffer.
    pub(super) fn extend(&mut self, part: Option<&mut [u8]>, longest: usize) {
        if self.state == State::Empty {
            self.bytes.clear();
        }
        self.state = match part.filter(|part| self.bytes.len() + part.len() <= longest) {
            Some(part) if self.state != State::Lost => {
                self.bytes.extend_from_slice(part);
                State::Begun
            }
            _ => State::Lost,
        };
    }

    /// The packet that ends with `last`, unless it is lost. One in a single buffer stays there.
    #[inline]
    pub(super) fn finish<'a>(
        &'a mut self,
        last: Option<&'a mut [u8]>,
        longest: usize,
    ) -> Option<&'a mut [u8]> {
        if self.state == State::Empty {
            return last;
        }
        self.extend(last, longest);
        (std::mem::take(&mut self.state) == State::Begun).then_some(&mut self.bytes)
    }
}
