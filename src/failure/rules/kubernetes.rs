//! Kubernetes: `StatusReason` and `CauseType` in k8s.io/apimachinery, and its admission plugins.

use super::row::{Row, codes, words};
use crate::failure::Class::*;

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    words("range is full, failed to allocate a nodeport|serviceip")
        .always_mean(Quota, "422 [FieldValueInvalid] spec.clusterIP: Invalid value: range is full"),
    words("provided port|ip is already allocated")
        .always_mean(Conflict, "422 [FieldValueInvalid] Invalid value: 31700: provided port is already allocated"),
    words("no new finalizers can be added, status unknown for quota, object has been modified, failed calling webhook")
        .always_mean(Transient, "403 [Forbidden] pods \"a\" is forbidden: status unknown for quota: compute"),
    // A duplicate, a missing name or too many items are all within the one object.
    codes("FieldValue*")
        .always_mean(Invalid, "422 [FieldValueDuplicate] spec.ports[1].name: Duplicate value: \"web\""),
    words("failed quota ... must specify, violates podsecurity, maximum|minimum _ usage per container|pod|persistentvolumeclaim")
        .always_mean(Invalid, "403 [Forbidden] failed quota: compute: must specify limits.cpu"),
    words("is being terminated, definition is terminating, no matches for kind")
        .always_mean(Dependency, "403 [Forbidden] unable to create new content in namespace a because it is being terminated"),
    codes("NamespaceTerminating").mean(Dependency, "403 [NamespaceTerminating] No."),
    codes("FieldManagerConflict DisruptionBudget")
        .mean(Conflict, "409 [FieldManagerConflict] conflict with \"kubectl\""),
    codes("Expired Gone ServerTimeout ResourceVersionTooLarge StorageReadError")
        .mean(Transient, "410 [Expired] too old resource version: 1 (2)"),
    words("cannot get|list|watch|create|update|patch|delete|deletecollection resource, rbac permissions not currently held")
        .mean(Auth, "403 [Forbidden] User \"a\" cannot list resource \"secrets\" in the namespace \"b\""),
    words("denied the request, denied request")
        .suggest(Invalid, "400 admission webhook \"check.example.io\" denied the request: replicas: odd"),
];
