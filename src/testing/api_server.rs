//! A `kube::Client` on the objects in memory, for reconcilers that write Kubernetes children.

use std::{collections::BTreeMap, io};

use http::{Method, Request, Response, header::CONTENT_TYPE, request::Parts};
use kube::{api::DynamicObject, client::Body};
use serde_json::{Value, json};

use super::{
    World,
    ledger::Access,
    objects::{Manager, Objects, Shape},
    refusal::Refusal,
};
use crate::{
    Class,
    author::OnConflict,
    engine::{Part, Source, Unchanged},
    lifecycle::Target,
};

/// The answer in a timeline to a request that has changed an object.
pub(super) const CHANGED: &str = "changed";

type Query = BTreeMap<String, String>;

impl World {
    /// A client on the objects in memory. Each request takes 20 ms, and faults can strike it.
    ///
    /// It can get, list, create, replace, patch, apply and delete. It cannot watch, and selectors
    /// know no `in` or `notin`.
    pub fn client(&self) -> kube::Client {
        // A client spawns a task. It is not kept here, since it has a world in turn.
        let _context = self.runtime.enter();
        let world = self.clone();
        kube::Client::new(tower::service_fn(move |request| serve(world.clone(), request)), "default")
    }
}

/// Answers one request as a call of the world's, so that faults strike it. An error is a broken connection.
async fn serve(world: World, request: Request<Body>) -> io::Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let bytes = body.collect_bytes().await.unwrap_or_default();
    // A request with no body, such as a GET, has null.
    let body = serde_json::from_slice(&bytes).unwrap_or_default();
    let access = if head.method.is_safe() { Access::ClusterRead } else { Access::ClusterWrite };
    let effect = async {
        let by = world.caller();
        let mut objects = world.objects.lock();
        let version = objects.version;
        let answer = objects.write_as(by, |objects| answer(objects, &head, body));
        let in_words = match &answer {
            Ok(_) if objects.version != version => CHANGED.into(),
            Ok(_) => "ok".into(),
            Err(refusal) => format!("{} {}", refusal.code, refusal.reason),
        };
        Ok((answer, in_words))
    };
    let describe = |(_, in_words): &(_, String)| in_words.clone();
    let what = format!("{} {}", head.method, head.uri.path());
    let answer = match world.exchange(access, what, effect, describe).await {
        Ok((answer, _)) => answer,
        Err(fault) if !fault.0.answered => return Err(io::ErrorKind::ConnectionReset.into()),
        // A fault's own status is that of a cloud. A 404 or a 409 from the API server would be a lie about the object.
        Err(fault) if fault.class() == Class::Throttled => {
            Err(Refusal::new(429, "TooManyRequests", fault.message()))
        }
        Err(fault) => Err(Refusal::new(500, "InternalError", fault.message())),
    };
    let (code, body) = match answer {
        Ok(body) => (200, body),
        Err(refusal) => (refusal.code, refusal.body()),
    };
    let mut response = Response::new(Body::from(body.to_string().into_bytes()));
    *response.status_mut() = code.try_into().unwrap_or_default();
    Ok(response)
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
    let mut query: Query =
        serde_urlencoded::from_str(head.uri.query().unwrap_or_default()).unwrap_or_default();
    // To ignore one of these would give a wrong answer in silence.
    if ["watch", "fieldSelector", "dryRun"].iter().any(|key| query.contains_key(*key)) {
        return Err(unsupported(head));
    }
    if target.name.is_some() {
        return answer_for_object(objects, head, &query, &target, part, body).map(|object| json!(object));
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
    query: &Query,
    target: &Target,
    part: Part,
    body: Value,
) -> Result<DynamicObject, Refusal> {
    let content_type =
        head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    if head.method == Method::PATCH && content_type.contains("apply") {
        return objects.apply(target, part, &body, &manager_of_apply(query, &body)?);
    }
    let current = objects.get(target).cloned().ok_or_else(|| Refusal::not_found(target))?;
    match head.method {
        Method::GET => Ok(current),
        Method::PUT => objects.put(target, part, body),
        Method::DELETE => delete(objects, target, &body).map(|()| current),
        Method::PATCH if content_type.contains("json-patch") => {
            let patched = json_patched(json!(current), body)?;
            objects.put(target, part, patched)
        }
        Method::PATCH if content_type.contains("strategic") => {
            let shape = Shape::of(target);
            if !shape.is_built_in() {
                return Err(Refusal::new(
                    415,
                    "UnsupportedMediaType",
                    "a custom kind takes no strategic merge patch",
                ));
            }
            let mut patched = json!(current);
            shape.merge_strategic(&mut patched, &body);
            objects.put(target, part, patched)
        }
        Method::PATCH => objects.patch(target, part, &body),
        _ => Err(unsupported(head)),
    }
}

/// Who sends an apply, unless the API server would refuse it as malformed.
fn manager_of_apply(query: &Query, body: &Value) -> Result<Manager, Refusal> {
    let Some(name) = query.get("fieldManager") else {
        return Err(Refusal::new(
            422,
            "Invalid",
            "fieldManager: Required value: is required for apply patch",
        ));
    };
    if !body["apiVersion"].is_string() || !body["kind"].is_string() {
        return Err(Refusal::malformed("an applied object must have an apiVersion and a kind"));
    }
    let is_forced = query.get("force").is_some_and(|force| force == "true");
    Ok(Manager {
        name: name.clone(),
        on_conflict: if is_forced { OnConflict::TakeOver } else { OnConflict::Fail },
    })
}

fn delete(objects: &mut Objects, target: &Target, options: &Value) -> Result<(), Refusal> {
    let preconditions = &options["preconditions"];
    // A version is never that of another object of the same name, so it speaks for the UID too.
    match (preconditions["resourceVersion"].as_str(), preconditions["uid"].as_str()) {
        (Some(version), _) => objects.delete_if(target, Unchanged::Version(version)),
        (None, Some(uid)) => objects.delete_if(target, Unchanged::Uid(uid)),
        (None, None) => objects.delete(target).map(drop),
    }
}

fn json_patched(mut object: Value, patch: Value) -> Result<Value, Refusal> {
    let invalid = |error: &dyn ToString| Refusal::new(422, "Invalid", error.to_string());
    let patch: json_patch::Patch = serde_json::from_value(patch).map_err(|error| invalid(&error))?;
    json_patch::patch(&mut object, &patch).map_err(|error| invalid(&error))?;
    Ok(object)
}
