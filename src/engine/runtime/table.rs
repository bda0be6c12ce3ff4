//! A map for what is only looked up by key.

/// A hash map, which among thousands of objects finds one several times faster than an ordered map. Its hasher
/// has a fixed seed, so that a run can be repeated. Even so, nothing may depend on its order.
pub(in crate::engine) type Table<K, V> = std::collections::HashMap<K, V, foldhash::fast::FixedState>;
