//! The Secrets that the library writes for an object: generated values, and connection details.
//!
//! Such a Secret may hold the only copy of a value. So it has no owner reference, and garbage collection cannot
//! take it from an orphan. No write drops a key. It is deleted only by its object's cleanup, in `removal`.

use std::collections::BTreeMap;

use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::ResourceExt;
use serde_json::json;

use super::{
    Attempt, Reference,
    child::Child,
    decode,
    inventory::{Item, Sort},
    object::KindToRead,
    owner::Tie,
};
use crate::{
    annotations::OWNER,
    failure::{Class, Failure},
    lifecycle::Target,
};

const GENERATED: &str = "kube-rearm.io/generated/";
const PASSWORD_LENGTH: usize = 32;

/// Make a password of 32 letters and digits, from the operating system's random numbers. It has both letter cases
/// and a digit, as many services demand, and nothing that a URL or a shell would need escaped.
pub fn random_password() -> Result<String, Failure> {
    loop {
        let mut bytes = [0; 8 * PASSWORD_LENGTH];
        getrandom::fill(&mut bytes).map_err(|error| Failure::from(error.to_string()).without_effect())?;
        // To pass over the other bytes keeps each character equally likely.
        let password: String = bytes
            .into_iter()
            .filter(u8::is_ascii_alphanumeric)
            .map(char::from)
            .take(PASSWORD_LENGTH)
            .collect();
        let sorts = [char::is_ascii_lowercase, char::is_ascii_uppercase, char::is_ascii_digit];
        if password.len() == PASSWORD_LENGTH && sorts.iter().all(|is| password.chars().any(|c| is(&c))) {
            return Ok(password);
        }
    }
}

/// The text under one key of a Secret, or none if it has no such key.
pub(crate) fn text_in(secret: &Secret, key: &str) -> Result<Option<String>, Failure> {
    let Some(ByteString(bytes)) = secret.data.as_ref().and_then(|data| data.get(key)) else {
        return Ok(None);
    };
    match String::from_utf8(bytes.clone()) {
        Ok(text) if !text.is_empty() => Ok(Some(text)),
        // To many services an empty password means none at all.
        _ => {
            let message =
                format!("the key {key:?} of Secret {} is empty, or is not UTF-8", secret.name_any());
            Err(Failure::invalid(message).with_code("BadSecret"))
        }
    }
}

/// The failure for a value that only a person can supply.
pub(crate) fn secret_lost(secret: &Target, key: &str, why: &str) -> Failure {
    let message = format!("{secret} has no key {key:?}, and {why}: restore it, or put a new value there");
    Failure::new(Class::Conflict, message).with_code("SecretLost").terminal().without_effect()
}

impl Attempt {
    /// Get a value that is generated once, such as a password, and kept under `key` in a Secret. This returns
    /// only when the cluster has stored it. [`random_password`] fits `generate`.
    ///
    /// If the Secret is there already, its value is used, so people can bring their own or rotate it. If the value
    /// is lost later, this fails with `SecretLost`, since whatever uses the old value would not know a new one.
    /// The Secret is deleted after the object's cleanup, and stays if the object is abandoned.
    ///
    /// A managed kind uses [`WriteOnly::generated`](crate::managed::WriteOnly::generated) instead.
    pub async fn generated_secret(
        &self,
        secret: impl Into<Reference>,
        key: &str,
        generate: impl FnOnce() -> Result<String, Failure>,
    ) -> Result<String, Failure> {
        let reference = secret.into();
        let target = self.own_secret_target(&reference)?;
        let marker = format!("{GENERATED}{}/{key}", target.path());
        let stored = self.read_own_secret(&reference).await?;
        let value = match stored.map(|secret| text_in(&secret, key)).transpose()?.flatten() {
            Some(value) => value,
            None if self.remembered(&marker).is_some() || self.has_unconfirmed_inheritance() => {
                return Err(secret_lost(&target, key, "its value may be in use"));
            }
            None => {
                let value = generate()?;
                self.write_own_secret(&reference, BTreeMap::from([(key.into(), value.clone())])).await?;
                value
            }
        };
        // In status before the value can be used, so that no later attempt takes a loss for a first time.
        if self.remembered(&marker).is_none() {
            self.remember_any_key(&marker, String::new())?;
            self.publish_checkpoint().await?;
        }
        Ok(value)
    }

    pub(crate) fn own_secret_target(&self, reference: &Reference) -> Result<Target, Failure> {
        Ok(self.edge_to_child(KindToRead::of::<Secret>(), reference.clone())?.target)
    }

    /// Reads a Secret that this object may have generated, or a person has made in its place.
    pub(crate) async fn read_own_secret(&self, reference: &Reference) -> Result<Option<Secret>, Failure> {
        let target = self.own_secret_target(reference)?;
        // The watch may lag behind the write that generated it.
        let secret = match self.read::<Secret>(reference.clone()).await? {
            Some(secret) => Some(secret),
            None => self.fetch_secret(&target).await?.map(|found| decode(&found)).transpose()?,
        };
        if let Some(secret) = &secret
            && secret.annotations().contains_key(OWNER)
        {
            // Another object's value would go when that object does.
            self.owner().check_owns(&target, &serde_json::from_value(json!(secret))?, Tie::Annotation)?;
            // An earlier object of this name may have generated it.
            self.add_to_inventory(&Item::new(Sort::Secret, &target)).await?;
        }
        Ok(secret)
    }

    /// Sets `values` in a Secret of this object's, beside the keys that it has, and gives it as it is stored.
    pub(crate) async fn write_own_secret(
        &self,
        reference: &Reference,
        values: BTreeMap<String, String>,
    ) -> Result<Secret, Failure> {
        let edge = self.edge_to_child(KindToRead::of::<Secret>(), reference.clone())?;
        let target = edge.target.clone();
        let live: Option<Secret> = self.fetch(&target).await?.map(|live| decode(&live)).transpose()?;
        let version = live.as_ref().and_then(Secret::resource_version);
        let mut data = live.and_then(|live| live.data).unwrap_or_default();
        data.extend(values.into_iter().map(|(key, value)| (key, ByteString(value.into_bytes()))));

        let mut child =
            Child::new(self, edge, &Secret { data: Some(data), ..Secret::default() }, Sort::Secret);
        // The other keys are sent back as they were read, which must not undo a rotation since.
        if let Some(version) = version {
            child.json["metadata"]["resourceVersion"] = version.into();
        }
        let applied = self.apply_child(&child).await?;
        // Unlike a child, a value that is not stored must not be used.
        if !applied.changed {
            self.check_nothing_is_held()?;
        }
        Ok(applied.decoded()?.object)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_password_has_every_sort_of_character_and_is_never_the_same() {
        let all = std::collections::BTreeSet::from_iter((0..500).map(|_| super::random_password().unwrap()));
        let [whole, lower, upper, digit] =
            ["^[a-zA-Z0-9]{32}$", "[a-z]", "[A-Z]", "[0-9]"].map(crate::text::pattern);
        assert_eq!(all.len(), 500);
        assert!(all.iter().all(|one| [&whole, &lower, &upper, &digit].iter().all(|sort| sort.is_match(one))));
    }
}
