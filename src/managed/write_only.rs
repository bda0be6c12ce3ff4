//! Fields that the cloud takes and never gives back, such as a password.
//!
//! No comparison can show whether the resource has such a value. So the layer remembers which *version of the
//! Secret* it last sent, and a field differs when its Secret has another. Nothing is stored that depends on the
//! value, since even a salted digest would let a reader of status test guesses.

use std::{collections::BTreeMap, fmt};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use crate::{
    Attempt, Class, Failure, Reference,
    author::{random_password, secret_lost, text_in},
    lifecycle::{
        is_default,
        outside::{Difference, Differences},
    },
    plan::{FieldChange, REDACTED},
    text::{digest, sha256},
};

const SENT: &str = "kube-rearm.io/sent/";

/// Return these from [`External::write_only`](super::External::write_only) to say where the value of each
/// write-only field comes from.
#[derive(Clone, Debug)]
pub struct WriteOnly {
    field: String,
    secret: Reference,
    key: String,
    is_generated: bool,
}

impl WriteOnly {
    /// Take the value of `field` from `key` in a Secret that people provide. The object waits for that Secret.
    pub fn from_secret(field: &str, secret: impl Into<Reference>, key: &str) -> Self {
        Self { field: field.into(), secret: secret.into(), key: key.into(), is_generated: false }
    }

    /// Take the value of `field` from `key` in a Secret, and put a [random password](crate::random_password) there
    /// before the create if it has none. To rotate the value, people edit the Secret.
    ///
    /// Nothing is generated for a resource that exists. The Secret is deleted after the resource, and stays with
    /// an orphan.
    pub fn generated(field: &str, secret: impl Into<Reference>, key: &str) -> Self {
        Self { is_generated: true, ..Self::from_secret(field, secret, key) }
    }
}

/// What was last sent of one field. Its JSON form is a remembered value, so its names are a stored format.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Sent {
    version: String,
    /// A digest of the id of the resource that it was sent to. It is empty until that id is known.
    #[serde(skip_serializing_if = "is_default")]
    to: String,
    /// The call has begun an operation, and has not worked until that succeeds.
    #[serde(skip_serializing_if = "is_default")]
    awaits_operation: bool,
    /// An earlier call in doubt may land until then, and put an older value back.
    #[serde(skip_serializing_if = "is_default")]
    again_at: Option<Timestamp>,
}

/// A field's value, as one attempt has read it.
struct Value {
    text: String,
    /// A digest of the Secret's UID, its `resourceVersion` and the key.
    version: String,
}

impl Value {
    fn of(secret: &Secret, key: &str) -> Result<Option<Self>, Failure> {
        let parts =
            [secret.uid().unwrap_or_default(), secret.resource_version().unwrap_or_default(), key.into()];
        Ok(text_in(secret, key)?.map(|text| Self { text, version: format!("{:016x}", digest(parts)) }))
    }
}

/// An object's write-only fields, each with its value if its Secret has one.
#[derive(Default)]
pub(super) struct WriteOnlyFields(Vec<(WriteOnly, Option<Value>)>);

/// What the cloud has said to a call that had write-only fields.
pub(super) struct Delivery<'a> {
    pub id: Option<&'a str>,
    pub has_begun_operation: bool,
    /// Until when an earlier call may still land.
    pub doubt_ends: Option<Timestamp>,
}

fn digest_of_id(id: &str) -> String {
    format!("{:016x}", digest([id]))
}

fn last_sent(attempt: &Attempt, field: &str) -> Option<Sent> {
    serde_json::from_str(&attempt.remembered(&format!("{SENT}{field}"))?).ok()
}

fn remember_sent(attempt: &Attempt, field: &str, sent: &Sent) -> Result<(), Failure> {
    attempt.remember_any_key(&format!("{SENT}{field}"), serde_json::to_string(sent)?)
}

impl WriteOnlyFields {
    /// Reads each field's Secret. A deleted object waits for none, and goes without those that are missing.
    pub async fn read(fields: Vec<WriteOnly>, attempt: &Attempt) -> Result<Self, Failure> {
        let mut all = Vec::new();
        for field in fields {
            let is_optional = field.is_generated || attempt.lifecycle().is_deleting();
            let secret = if field.is_generated {
                attempt.read_own_secret(&field.secret).await?
            } else if is_optional {
                attempt.read::<Secret>(field.secret.clone()).await?
            } else {
                Some(attempt.require::<Secret>(field.secret.clone()).await?)
            };
            let value = secret.as_ref().map(|secret| Value::of(secret, &field.key)).transpose()?.flatten();
            if let (Some(secret), None, false) = (&secret, &value, is_optional) {
                let message = format!("Secret {} has no key {:?}", secret.name_any(), field.key);
                return Err(Failure::new(Class::Dependency, message).with_code("BadSecret"));
            }
            // Whatever its key is called, this value is a secret.
            if let Some(value) = &value {
                attempt.redact(&value.text);
            }
            all.push((field, value));
        }
        Ok(Self(all))
    }

    pub fn value(&self, field: &str) -> Option<&str> {
        self.with_values().find(|(name, _)| *name == field).map(|(_, value)| value.text.as_str())
    }

    fn with_values(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().filter_map(|(field, value)| Some((field.field.as_str(), value.as_ref()?)))
    }

    /// For this process's memory alone.
    fn digest_of_values(&self) -> u64 {
        digest(self.with_values().flat_map(|(field, value)| [field, &value.text]))
    }

    /// Gets ready for a create: generates and stores each value that is missing, and forgets what an earlier
    /// resource was sent.
    pub async fn prepare_create(&mut self, attempt: &Attempt) -> Result<(), Failure> {
        for (field, value) in &mut self.0 {
            attempt.forget_soon(&format!("{SENT}{}", field.field));
            if value.is_none() {
                debug_assert!(field.is_generated, "any other has been waited for");
                let values = BTreeMap::from([(field.key.clone(), random_password()?)]);
                *value = Value::of(&attempt.write_own_secret(&field.secret, values).await?, &field.key)?;
            }
        }
        Ok(())
    }

    /// Fails if a generated value is missing, now that the resource exists.
    pub fn check_none_is_lost(&self, attempt: &Attempt) -> Result<(), Failure> {
        let Some((field, _)) = self.0.iter().find(|(_, value)| value.is_none()) else { return Ok(()) };
        let why = "none is generated for a resource that exists";
        Err(secret_lost(&attempt.own_secret_target(&field.secret)?, &field.key, why))
    }

    /// The fields whose present value the resource `id` is not known to have.
    pub fn unsent(&self, attempt: &Attempt, id: &str) -> Result<Vec<&str>, Failure> {
        let to = digest_of_id(id);
        // A Secret also gets a new version for a label or a finalizer, which is no reason to send it again.
        let are_same_values = attempt.gathered().lock().sent_values == Some(self.digest_of_values());
        let mut unsent = Vec::new();
        for (field, value) in self.with_values() {
            let has_arrived = |sent: &Sent| {
                let is_to_this_resource = sent.to.is_empty() || sent.to == to;
                let may_be_undone = sent.again_at.is_some_and(|at| at <= attempt.now());
                let is_this_value = sent.version == value.version || are_same_values;
                is_to_this_resource && is_this_value && !sent.awaits_operation && !may_be_undone
            };
            match last_sent(attempt, field).filter(has_arrived) {
                Some(sent) => {
                    remember_sent(
                        attempt,
                        field,
                        &Sent { version: value.version.clone(), to: to.clone(), ..sent },
                    )?;
                }
                None => unsent.push(field),
            }
        }
        // From here on a call may change what the resource has, with no clear answer.
        attempt.gathered().lock().sent_values = unsent.is_empty().then(|| self.digest_of_values());
        Ok(unsent)
    }

    /// Adds the fields that are `unsent` to a comparison's result, so that an update sends them.
    pub fn add_to(&self, differences: &mut Differences, unsent: &[&str]) {
        for (field, value) in self.with_values().filter(|(field, _)| unsent.contains(field)) {
            let hidden = Some(REDACTED.to_owned());
            let change = FieldChange { path: field.into(), old: hidden.clone(), new: hidden };
            differences.fields.push(Difference {
                change,
                is_fixed: false,
                top_level: field.into(),
                is_write_only: true,
            });
            differences.changes.insert(field.into(), value.text.as_str().into());
            // Something else is wanted than before, so the update is never taken for drift or for a repeat.
            differences.wanted =
                sha256(&format!("{} {field} {}", differences.wanted, value.version))[..16].into();
        }
    }

    /// Records that the cloud has accepted a call with each field that passes `was_sent`.
    pub fn record_sent(
        &self,
        attempt: &Attempt,
        was_sent: impl Fn(&str) -> bool,
        delivery: &Delivery<'_>,
    ) -> Result<(), Failure> {
        for (field, value) in self.with_values().filter(|(field, _)| was_sent(field)) {
            let sent = Sent {
                version: value.version.clone(),
                to: delivery.id.map(digest_of_id).unwrap_or_default(),
                awaits_operation: delivery.has_begun_operation,
                again_at: delivery.doubt_ends,
            };
            remember_sent(attempt, field, &sent)?;
        }
        Ok(())
    }

    /// Settles the fields that were sent with an operation, which has ended.
    pub fn record_end_of_operation(&self, attempt: &Attempt, has_succeeded: bool) -> Result<(), Failure> {
        for (WriteOnly { field, .. }, _) in &self.0 {
            match last_sent(attempt, field) {
                Some(sent) if sent.awaits_operation && has_succeeded => {
                    remember_sent(attempt, field, &Sent { awaits_operation: false, ..sent })?;
                }
                // Or else a later operation's success would be taken for this one's.
                Some(sent) if sent.awaits_operation => attempt.forget_soon(&format!("{SENT}{field}")),
                _ => {}
            }
        }
        Ok(())
    }
}

/// It names the fields, and shows no value.
impl fmt::Debug for WriteOnlyFields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(field, _)| field)).finish()
    }
}
