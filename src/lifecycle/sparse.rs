//! The parts of a lifecycle that a healthy object leaves empty. There is a lifecycle in memory for every object, and
//! these parts would be half of it.

use std::{
    fmt,
    ops::{Deref, DerefMut},
    sync::LazyLock,
};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Episode, Gated, RecentEpisodes};

/// A `T` that takes one word of memory while it is empty. It reads, compares and serialises as a `T` does.
#[derive(Clone, Default)]
pub(crate) struct Sparse<T>(Option<Box<T>>);

/// A type whose default value all of its empty [`Sparse`]s share.
pub(crate) trait Empty: Default + PartialEq + 'static {
    fn empty() -> &'static Self;
}

// A static cannot be generic, so each type has an impl of its own.
macro_rules! share_the_default {
    ($($part:ty),*) => {$(
        impl Empty for $part {
            fn empty() -> &'static Self {
                static EMPTY: LazyLock<$part> = LazyLock::new(Default::default);
                &EMPTY
            }
        }
    )*};
}

share_the_default!(Episode, Gated, RecentEpisodes);

impl<T: Empty> Sparse<T> {
    /// Frees the value if it is empty. Any write allocates one, even a write that changes nothing.
    pub fn shrink(&mut self) {
        self.0.take_if(|value| **value == *T::empty());
    }

    pub fn into_inner(self) -> T {
        self.0.map(|value| *value).unwrap_or_default()
    }
}

impl<T: Empty> From<T> for Sparse<T> {
    fn from(value: T) -> Self {
        Self((value != *T::empty()).then(|| Box::new(value)))
    }
}

impl<T: Empty> Deref for Sparse<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_deref().unwrap_or(T::empty())
    }
}

impl<T: Empty> DerefMut for Sparse<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.get_or_insert_default()
    }
}

impl<T: Empty> PartialEq for Sparse<T> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<T: Empty + fmt::Debug> fmt::Debug for Sparse<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}

impl<T: Empty + Serialize> Serialize for Sparse<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        T::serialize(self, serializer)
    }
}

impl<'de, T: Empty + Deserialize<'de>> Deserialize<'de> for Sparse<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(Self::from)
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::lifecycle::{Input, Lifecycle, Outcome, Policy, State};

    #[test]
    fn a_part_that_is_emptied_again_equals_one_that_was_never_written() {
        let mut episode = Sparse::from(Episode { stalled: true, ..Episode::default() });
        episode.shrink();
        assert!(episode.stalled);
        assert_ne!(episode, Sparse::default());

        episode.stalled = false;
        assert_eq!(episode, Sparse::default());
    }

    #[test]
    fn an_object_that_became_ready_at_once_allocates_none_of_them() {
        let mut life = Lifecycle::default();
        for input in [Input::Generation(1), Input::Start, Input::Finish(1, Outcome::ready())] {
            life.step(input, &Policy::default(), Timestamp::UNIX_EPOCH, 0).unwrap();
        }
        assert_eq!(life.state, State::Ready);
        let from_json: Lifecycle = serde_json::from_value(serde_json::to_value(&life).unwrap()).unwrap();
        for life in [life, from_json] {
            assert!(life.episode.0.is_none() && life.gated.0.is_none() && life.recent.0.is_none());
        }
    }
}
