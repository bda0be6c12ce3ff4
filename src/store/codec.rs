//! Keys and values as bytes. `migrations/README.md` describes the layout.

use bincode::{Decode, Encode};

use super::{ResourceId, StoreError, v1, v2};
use crate::lifecycle::Record;

/// Sorts before every log.
pub(super) const META_KEY: &[u8] = &[0];
const CODEC: u8 = 1;
/// sled moves large pages to blob files, which it never syncs, so values stay under 4 KiB.
const PART: usize = 4000;
const MAX_RECORD: usize = PART * 256;

pub(super) type Entry = (Vec<u8>, Vec<u8>);

/// Written with every commit, so that a lost key cannot go unnoticed.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub(super) struct Meta {
    pub format: u32,
    pub id: String,
    pub commits: u64,
    pub totals: Totals,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
pub(super) struct Totals {
    checksums: u64,
    pub bytes: u64,
}

impl Totals {
    fn of(key: &[u8], value: &[u8]) -> (u64, u64) {
        let checksum = value.get(1..5).and_then(|bytes| bytes.try_into().ok()).map(u32::from_be_bytes);
        (checksum.unwrap_or_default().into(), (key.len() + value.len()) as u64)
    }

    pub fn add(&mut self, key: &[u8], value: &[u8]) {
        let (checksum, bytes) = Self::of(key, value);
        *self =
            Self { checksums: self.checksums.wrapping_add(checksum), bytes: self.bytes.wrapping_add(bytes) };
    }

    /// Whether what was found is all that was written.
    pub fn check(self, written: Self) -> Result<(), StoreError> {
        let damage = || format!("it holds {} bytes of events, not the {} written", self.bytes, written.bytes);
        if self == written { Ok(()) } else { Err(StoreError::Damaged(damage())) }
    }

    pub fn remove(&mut self, key: &[u8], value: &[u8]) {
        let (checksum, bytes) = Self::of(key, value);
        *self =
            Self { checksums: self.checksums.wrapping_sub(checksum), bytes: self.bytes.wrapping_sub(bytes) };
    }
}

/// A log goes by a number and not by its UID. sled copies a page's keys on every insert, and keeps
/// one this short inline. And new logs then share pages, where random UIDs would touch them all.
pub(super) fn key(log: u64, sequence: u64, part: u8) -> Vec<u8> {
    [&log.to_be_bytes()[..], &sequence.to_be_bytes(), &[part]].concat()
}

/// The log's number and the sequence number.
pub(super) fn split_key(key: &[u8]) -> Result<(u64, u64), StoreError> {
    match key.as_chunks() {
        ([log, sequence], [_part]) => Ok((u64::from_be_bytes(*log), u64::from_be_bytes(*sequence))),
        _ => Err(StoreError::Damaged("a key is malformed".into())),
    }
}

fn checksum(key: &[u8], payload: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key);
    hasher.update(payload);
    hasher.finalize().to_be_bytes()
}

pub(super) fn seal(key: &[u8], payload: &[u8]) -> Vec<u8> {
    [&[CODEC][..], &checksum(key, payload), payload].concat()
}

pub(super) fn unseal<'a>(key: &[u8], value: &'a [u8]) -> Result<&'a [u8], StoreError> {
    match value.split_first_chunk::<5>() {
        Some(([CODEC, sum @ ..], payload)) if checksum(key, payload) == *sum => Ok(payload),
        _ => Err(StoreError::Damaged("a value does not match its checksum".into())),
    }
}

pub(super) fn encode(value: &impl Encode) -> Result<Vec<u8>, StoreError> {
    bincode::encode_to_vec(value, bincode::config::standard())
        .ok()
        .filter(|bytes| bytes.len() <= MAX_RECORD)
        .ok_or(StoreError::Unstorable("an event is over 1,024,000 bytes"))
}

pub(super) fn decode<T: Decode<()>>(bytes: &[u8]) -> Result<T, StoreError> {
    // Without a limit, a bad length aborts the process. The limit counts memory, not input.
    let config = bincode::config::standard().with_limit::<{ 16 * MAX_RECORD }>();
    match bincode::decode_from_slice(bytes, config) {
        Ok((value, read)) if read == bytes.len() => Ok(value),
        _ => Err(StoreError::Damaged("a value does not decode".into())),
    }
}

pub(super) fn split(log: u64, sequence: u64, payload: &[u8]) -> Vec<Entry> {
    let entry = |(chunk, part)| {
        let key = key(log, sequence, part);
        let value = seal(&key, chunk);
        (key, value)
    };
    payload.chunks(PART).zip(0..=u8::MAX).map(entry).collect()
}

/// A log begins with its resource's name and UID, at sequence number 0.
pub(super) fn header_entries(log: u64, id: &ResourceId) -> Result<Vec<Entry>, StoreError> {
    if id.uid.is_empty() || id.uid.len() > 128 {
        return Err(StoreError::Unstorable("a UID has 1 to 128 bytes"));
    }
    Ok(split(log, 0, &encode(&v1::Header::store(id))?))
}

pub(super) fn record_entries(log: u64, record: &Record) -> Result<Vec<Entry>, StoreError> {
    let stored = v2::Record::store(record).ok_or(StoreError::Unstorable("this format has no such event"))?;
    Ok(split(log, record.sequence, &encode(&stored)?))
}

pub(super) fn header(payload: &[u8]) -> Result<ResourceId, StoreError> {
    Ok(decode::<v1::Header>(payload)?.load())
}

pub(super) fn record(sequence: u64, payload: &[u8]) -> Result<Record, StoreError> {
    decode::<v2::Record>(payload)?.load(sequence)
}
