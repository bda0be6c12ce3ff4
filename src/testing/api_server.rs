//! A `kube::Client` on the objects in memory, for reconcilers that write Kubernetes children.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc};

use http::{Method, Request, Response, header::CONTENT_TYPE, request::Parts};
use kube::{api::DynamicObject, client::Body};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{objects::Objects, refusal::Refusal};
use crate::{
    engine::{Part, Source},
    lifecycle::Target,
};

pub(super) fn client(objects: Arc<Mutex<Objects>>) -> kube::Client {
    let serve = move |request: Request<Body>| {
        let objects = objects.clone();
        async move {
            let (head, body) = request.into_parts();
            let bytes = body.collect_bytes().await.unwrap_or_default();
            // A request with no body, such as a GET, has null.
            let body = serde_json::from_slice(&bytes).unwrap_or_default();
            let (code, body) = match answer(&mut objects.lock(), &head, body) {
                Ok(body) => (200, body),
                Err(refusal) => (refusal.code, refusal.body()),
            };
            let mut response = Response::new(Body::from(body.to_string().into_bytes()));
            *response.status_mut() = code.try_into().unwrap_or_default();
            Ok::<_, Infallible>(response)
        }
    };
    kube::Client::new(tower::service_fn(serve), "default")
}

/// The object or the collection that a path names, and the part of it.
fn route(path: &str) -> Option<(Target, Part)> {
    let segments: Vec<_> = path.split('/').filter(|segment| !segment.is_empty()).collect();
    let (api_version, rest) = match segments.as_slice() {
        ["api", version, rest @ ..] => ((*version).to_owned(), rest),
        ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
        _ => return None,
    };
    let (namespace, rest) = match rest {
        // With nothing more, or only `status`, the path names the Namespace object itself.
        ["namespaces", namespace, rest @ ..] if !matches!(rest, [] | ["status"]) => (Some(*namespace), rest),
        _ => (None, rest),
    };
    let (plural, name, part) = match rest {
        [plural] => (plural, None, Part::Metadata),
        [plural, name] => (plural, Some(*name), Part::Metadata),
        [plural, name, "status"] => (plural, Some(*name), Part::Status),
        _ => return None,
    };
    Some((Target { api_version, plural: (*plural).into(), ..Target::default() }.at(namespace, name), part))
}

fn unsupported(head: &Parts) -> Refusal {
    Refusal::new(
        405,
        "MethodNotAllowed",
        format!("the simulator does not serve {} {}", head.method, head.uri),
    )
}

fn answer(objects: &mut Objects, head: &Parts, body: Value) -> Result<Value, Refusal> {
    let (target, part) = route(head.uri.path()).ok_or_else(|| unsupported(head))?;
    let mut query: BTreeMap<String, String> =
        serde_urlencoded::from_str(head.uri.query().unwrap_or_default()).unwrap_or_default();
    // To ignore one of these would give a wrong answer in silence.
    if ["watch", "fieldSelector", "dryRun"].iter().any(|key| query.contains_key(*key)) {
        return Err(unsupported(head));
    }
    if target.name.is_some() {
        return answer_for_object(objects, head, &target, part, body).map(|object| json!(object));
    }
    match head.method {
        Method::GET => {
            let items = objects.list(&Source { target, labels: query.remove("labelSelector") });
            Ok(json!({"metadata": {"resourceVersion": objects.version.to_string()}, "items": items}))
        }
        Method::POST => create(objects, target, body).map(|object| json!(object)),
        _ => Err(unsupported(head)),
    }
}

fn create(objects: &mut Objects, mut target: Target, body: Value) -> Result<DynamicObject, Refusal> {
    let metadata = &body["metadata"];
    // The version stands in for a random suffix, so that the same seed gives the same run.
    let generated = metadata["generateName"].as_str().map(|prefix| format!("{prefix}{}", objects.version));
    target.name = metadata["name"].as_str().map(Into::into).or(generated);
    if objects.get(&target).is_some() {
        let message = format!("{} {} already exists", target.plural, metadata["name"]);
        return Err(Refusal::new(409, "AlreadyExists", message));
    }
    objects.put(&target, Part::Metadata, body)
}

fn answer_for_object(
    objects: &mut Objects,
    head: &Parts,
    target: &Target,
    part: Part,
    body: Value,
) -> Result<DynamicObject, Refusal> {
    let content_type =
        head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let Some(current) = objects.get(target) else {
        let is_apply = head.method == Method::PATCH && content_type.contains("apply");
        return if is_apply { objects.put(target, part, body) } else { Err(Refusal::not_found(target)) };
    };
    match head.method {
        Method::GET => Ok(current.clone()),
        Method::PUT => objects.put(target, part, body),
        Method::DELETE => objects.delete(target),
        Method::PATCH if content_type.contains("json-patch") => {
            let patched = json_patched(json!(current), body)?;
            objects.put(target, part, patched)
        }
        // Apply and strategic patches are merged too: no field has an owner here.
        Method::PATCH => objects.patch(target, part, &body),
        _ => Err(unsupported(head)),
    }
}

fn json_patched(mut object: Value, patch: Value) -> Result<Value, Refusal> {
    let invalid = |error: &dyn ToString| Refusal::new(422, "Invalid", error.to_string());
    let patch: json_patch::Patch = serde_json::from_value(patch).map_err(|error| invalid(&error))?;
    json_patch::patch(&mut object, &patch).map_err(|error| invalid(&error))?;
    Ok(object)
}
