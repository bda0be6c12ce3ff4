//! A kind whose status is not the operator's to write.

use std::{borrow::Cow, ops::Deref};

use kube::{Resource, api::ObjectMeta, core::object::HasStatus};
use serde::{Deserialize, Serialize};

/// Use this as a reconciler's `Resource` for a built-in kind, or for another operator's. It dereferences to the
/// object. Give the reconciler a [name](crate::KindOptions::named).
///
/// ```
/// use k8s_openapi::api::core::v1::Namespace;
/// use kube_rearm::{Attempt, Failure, Foreign, KindOptions, Operator, Progress, Reconciler, async_trait};
///
/// struct Quotas;
///
/// #[async_trait]
/// impl Reconciler for Quotas {
///     type Resource = Foreign<Namespace>;
///
///     async fn reconcile(&self, namespace: &Foreign<Namespace>, _: &Attempt) -> Result<Progress, Failure> {
///         println!("{:?}", namespace.metadata.labels);
///         Ok(Progress::Ready)
///     }
/// }
///
/// let operator = Operator::new().manage_with(Quotas, KindOptions::new().named("quotas"));
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Foreign<K> {
    object: K,
    /// kube's `HasStatus` needs a place to point to.
    #[serde(skip)]
    no_status: Option<NoStatus>,
}

/// The status of a [`Foreign`] kind as the operator writes it, which is not at all.
#[derive(Clone, Debug, Default, Serialize)]
pub struct NoStatus;

impl<K> From<K> for Foreign<K> {
    fn from(object: K) -> Self {
        Self { object, no_status: None }
    }
}

impl<K> Deref for Foreign<K> {
    type Target = K;

    fn deref(&self) -> &K {
        &self.object
    }
}

impl<K: Resource> Resource for Foreign<K> {
    type DynamicType = K::DynamicType;
    type Scope = K::Scope;

    fn kind(dynamic: &Self::DynamicType) -> Cow<'_, str> {
        K::kind(dynamic)
    }

    fn group(dynamic: &Self::DynamicType) -> Cow<'_, str> {
        K::group(dynamic)
    }

    fn version(dynamic: &Self::DynamicType) -> Cow<'_, str> {
        K::version(dynamic)
    }

    fn plural(dynamic: &Self::DynamicType) -> Cow<'_, str> {
        K::plural(dynamic)
    }

    fn meta(&self) -> &ObjectMeta {
        self.object.meta()
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.object.meta_mut()
    }
}

impl<K> HasStatus for Foreign<K> {
    type Status = NoStatus;

    fn status(&self) -> Option<&NoStatus> {
        None
    }

    fn status_mut(&mut self) -> &mut Option<NoStatus> {
        &mut self.no_status
    }
}
