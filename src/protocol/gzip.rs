//! Table replies in gzip. The metadata is compressed once for each version. The fields around it, which differ
//! between callers, are spliced in uncompressed, so a reply's length tells nothing of a credential in it either.

use bytes::Bytes;
use flate2::{Compress, Compression, Crc, FlushCompress};
use http::HeaderMap;
use http::header::ACCEPT_ENCODING;

use super::metadata::METADATA;
use super::{Chunks, KnownMetadata, Object};

/// A smaller reply fits in the first packets anyway.
const LEAST_BYTES: usize = 16 << 10;
/// Nearly as small as the default level on table metadata, and several times as fast.
const LEVEL: Compression = Compression::new(2);
/// Deflate, no flags, no time, unknown system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
const LAST_BLOCK: [u8; 5] = [1, 0, 0, 0xff, 0xff];

/// Blocks that end on a byte, and do not end the stream.
pub(super) struct Deflated {
    blocks: Bytes,
    crc: Crc,
}

fn deflate(text: &[u8]) -> Deflated {
    let (mut deflater, mut crc, mut blocks) = (Compress::new(LEVEL, false), Crc::new(), Vec::new());
    crc.update(text);
    // The flush is complete once a call leaves room in the output.
    while blocks.len() == blocks.capacity() {
        blocks.reserve(text.len() / 8 + 1024);
        let rest = &text[usize::try_from(deflater.total_in()).unwrap_or(text.len())..];
        deflater.compress_vec(rest, &mut blocks, FlushCompress::Sync).expect("any bytes can be compressed");
    }
    blocks.shrink_to_fit();
    Deflated { blocks: blocks.into(), crc }
}

fn push_stored(chunks: &mut Chunks, crc: &mut Crc, text: &[u8]) {
    crc.update(text);
    for block in text.chunks(u16::MAX.into()) {
        let length = u16::try_from(block.len()).unwrap_or(u16::MAX);
        for part in [&[0][..], &length.to_le_bytes(), &(!length).to_le_bytes(), block] {
            chunks.push_small(part);
        }
    }
}

impl KnownMetadata {
    pub fn is_worth_gzip_for(&self, request: &HeaderMap) -> bool {
        let takes_gzip = |coding: &str| {
            let (name, weight) = coding.split_once(';').unwrap_or((coding, "1"));
            name.trim().eq_ignore_ascii_case("gzip") && weight.contains(|digit| ('1'..='9').contains(&digit))
        };
        let lists = request.get_all(ACCEPT_ENCODING).iter().filter_map(|list| list.to_str().ok());
        self.text().len() >= LEAST_BYTES && lists.flat_map(|list| list.split(',')).any(takes_gzip)
    }

    /// `reply` must hold this metadata.
    pub async fn gzip(&self, reply: &Object) -> Chunks {
        let compress = async || {
            let text = self.text().clone();
            tokio::task::spawn_blocking(move || deflate(&text)).await.unwrap_or_else(|_| deflate(self.text()))
        };
        let (deflated, mut chunks, mut crc) =
            (self.deflated.get_or_init(compress).await, Chunks::default(), Crc::new());
        let [before, after] = reply.text_around(METADATA);
        chunks.push_small(&HEADER);
        push_stored(&mut chunks, &mut crc, &before);
        chunks.push(&deflated.blocks);
        crc.combine(&deflated.crc);
        push_stored(&mut chunks, &mut crc, &after);
        for part in [&LAST_BLOCK[..], &crc.sum().to_le_bytes(), &crc.amount().to_le_bytes()] {
            chunks.push_small(part);
        }
        chunks
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn text_that_hardly_compresses_is_flushed_whole() -> std::io::Result<()> {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20 {
            let text: Vec<_> = (0..random.usize(..200_000)).map(|_| random.u8(..)).collect();
            let (stream, mut unpacked) = ([&deflate(&text).blocks, &LAST_BLOCK[..]].concat(), Vec::new());
            flate2::read::DeflateDecoder::new(&stream[..]).read_to_end(&mut unpacked)?;
            assert!(unpacked == text);
        }
        Ok(())
    }
}
