//! Keys and values as bytes. `migrations/README.md` describes the layout.
//!
//! A header or a record is encoded into a *payload*, which is [`split`] into parts. Each part is one [`Entry`] in
//! sled, and its value is *sealed*: it begins with a version and a checksum.

use bincode::{Decode, Encode};

use super::{ResourceId, StoreError, v1, v2};
use crate::lifecycle::Record;

/// The key of the [`Meta`] record. It sorts before every log.
pub(super) const META_KEY: &[u8] = &[0];
/// The sequence number of a log's header, which names its resource. Records count from 1.
pub(super) const HEADER_SEQUENCE: u64 = 0;
/// The first byte of every sealed value.
const CODEC: u8 = 1;
/// The most payload in one value. sled moves large pages to blob files, which it never syncs, so values stay
/// under 4 KiB.
const MAX_PART: usize = 4000;
/// A key has one byte for the number of its part.
const MAX_PAYLOAD: usize = MAX_PART * 256;

/// A key and its sealed value.
pub(super) type Entry = (Vec<u8>, Vec<u8>);

/// Which header or record a key belongs to.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Position {
    /// The log's number.
    pub log: u64,
    pub sequence: u64,
}

/// The record about the database itself. It is written with every commit, so that a lost key cannot go unnoticed.
///
/// The order and the types of its fields are a stored format.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub(super) struct Meta {
    pub format: u32,
    /// The store's id.
    pub id: String,
    pub commits: u64,
    pub totals: Totals,
}

/// Sums over every entry but the meta record, which a commit can update without reading the others.
///
/// The order and the types of its fields are a stored format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
pub(super) struct Totals {
    checksums: u64,
    /// The length of keys and values.
    pub bytes: u64,
}

impl Totals {
    fn of_entry(key: &[u8], value: &[u8]) -> Self {
        // The checksum is where `seal` put it. A value too short to have one is for `unseal` to refuse.
        let checksum = value.get(1..5).and_then(|bytes| bytes.try_into().ok()).map(u32::from_be_bytes);
        Self { checksums: checksum.unwrap_or_default().into(), bytes: (key.len() + value.len()) as u64 }
    }

    pub fn add(&mut self, key: &[u8], value: &[u8]) {
        let entry = Self::of_entry(key, value);
        self.checksums = self.checksums.wrapping_add(entry.checksums);
        self.bytes = self.bytes.wrapping_add(entry.bytes);
    }

    pub fn remove(&mut self, key: &[u8], value: &[u8]) {
        let entry = Self::of_entry(key, value);
        self.checksums = self.checksums.wrapping_sub(entry.checksums);
        self.bytes = self.bytes.wrapping_sub(entry.bytes);
    }

    /// Checks that these totals, of what was found, are those of what was `written`.
    pub fn check(self, written: Self) -> Result<(), StoreError> {
        let damage = || format!("it holds {} bytes of events, not the {} written", self.bytes, written.bytes);
        if self == written { Ok(()) } else { Err(StoreError::Damaged(damage())) }
    }
}

/// The key of one part. Its numbers are big-endian, so that keys sort as they do.
///
/// A log goes by a number and not by its UID. sled copies a page's keys on every insert, and keeps
/// one this short inline. And new logs then share pages, where random UIDs would touch them all.
pub(super) fn key(log: u64, sequence: u64, part: u8) -> Vec<u8> {
    [&log.to_be_bytes()[..], &sequence.to_be_bytes(), &[part]].concat()
}

pub(super) fn position(key: &[u8]) -> Result<Position, StoreError> {
    match key.as_chunks() {
        ([log, sequence], [_part]) => {
            Ok(Position { log: u64::from_be_bytes(*log), sequence: u64::from_be_bytes(*sequence) })
        }
        _ => Err(StoreError::Damaged("a key is malformed".into())),
    }
}

/// The checksum covers the key too, so that a sound value under the wrong key is refused.
fn checksum(key: &[u8], payload: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key);
    hasher.update(payload);
    hasher.finalize().to_be_bytes()
}

/// The value to store under `key`: the codec, the checksum, and the payload.
pub(super) fn seal(key: &[u8], payload: &[u8]) -> Vec<u8> {
    [&[CODEC][..], &checksum(key, payload), payload].concat()
}

/// The payload of a sealed value, if it matches its checksum.
pub(super) fn unseal<'a>(key: &[u8], value: &'a [u8]) -> Result<&'a [u8], StoreError> {
    match value.split_first_chunk::<5>() {
        Some(([CODEC, sum @ ..], payload)) if checksum(key, payload) == *sum => Ok(payload),
        _ => Err(StoreError::Damaged("a value does not match its checksum".into())),
    }
}

pub(super) fn encode(value: &impl Encode) -> Result<Vec<u8>, StoreError> {
    match bincode::encode_to_vec(value, bincode::config::standard()) {
        Ok(bytes) if bytes.len() <= MAX_PAYLOAD => Ok(bytes),
        _ => Err(StoreError::Unstorable("an event is over 1,024,000 bytes")),
    }
}

pub(super) fn decode<T: Decode<()>>(bytes: &[u8]) -> Result<T, StoreError> {
    // Without a limit, a bad length aborts the process. The limit counts memory, not input.
    let config = bincode::config::standard().with_limit::<{ 16 * MAX_PAYLOAD }>();
    match bincode::decode_from_slice(bytes, config) {
        Ok((value, read)) if read == bytes.len() => Ok(value),
        _ => Err(StoreError::Damaged("a value does not decode".into())),
    }
}

/// Cuts a payload into parts, and seals each under its key.
pub(super) fn split(log: u64, sequence: u64, payload: &[u8]) -> Vec<Entry> {
    let entry = |(chunk, part)| {
        let key = key(log, sequence, part);
        let value = seal(&key, chunk);
        (key, value)
    };
    payload.chunks(MAX_PART).zip(0..=u8::MAX).map(entry).collect()
}

/// The entries with which a log begins: its resource's name and UID.
pub(super) fn header_entries(log: u64, id: &ResourceId) -> Result<Vec<Entry>, StoreError> {
    if id.uid.is_empty() || id.uid.len() > 128 {
        return Err(StoreError::Unstorable("a UID has 1 to 128 bytes"));
    }
    Ok(split(log, HEADER_SEQUENCE, &encode(&v1::Header::store(id))?))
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
