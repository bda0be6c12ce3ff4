use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::*;
use crate::{
    Class, Failure, KindOptions, WatchFilter,
    author::{Packed, target_of},
    engine::{cluster::WatchEvent, model::reading::Reading, tests::*},
    lifecycle::{Reason, WaitReason},
};

fn version(name: &str, version: u32) -> DynamicObject {
    object(name, json!({"metadata": {"resourceVersion": version.to_string()}}))
}

fn refusal(status: u16) -> WatchEvent {
    WatchEvent::Failed(reply(status, "no"))
}

/// What became of managed objects, in short.
fn told(object_events: Vec<ObjectEvent>) -> Vec<String> {
    let tell = |object_event| match object_event {
        ObjectEvent::Present { object, went_back, .. } => {
            let meta = object.metadata();
            Some(format!(
                "{}@{}{}",
                meta.uid.as_ref()?,
                meta.resource_version.as_ref()?,
                if went_back { " back" } else { "" }
            ))
        }
        ObjectEvent::Gone(uid) => Some(format!("{uid} gone")),
        ObjectEvent::Related(_, name) => Some(format!("{} related", name.1)),
        _ => None,
    };
    object_events.into_iter().filter_map(tell).collect()
}

fn listed(objects: Vec<DynamicObject>) -> WatchEvent {
    WatchEvent::Listed(objects.iter().map(Packed::new).collect())
}

fn list(watches: &mut Watches, objects: Vec<DynamicObject>) -> Vec<String> {
    told(watches.take(&source(), listed(objects), at(0)))
}

fn started(watches: &mut Watches) -> Vec<Arc<Source>> {
    let start = |order| match order {
        Order::StartOnDemand(source) | Order::StartStanding(source) => source,
        other => panic!("{other:?}"),
    };
    watches.take_orders().into_iter().map(start).collect()
}

fn map_edge(namespace: &str) -> Edge {
    Edge { target: target_of::<ConfigMap>().0.at(Some(namespace), Some("map")), ..Edge::default() }
}

#[test]
fn a_list_tells_what_appeared_changed_went_and_went_back() {
    let mut watches = Watches::new(config());
    assert!(!watches.has_begun());
    assert_eq!(list(&mut watches, ["a", "b", "c", "d", "e"].map(|name| version(name, 5)).into()).len(), 5);
    let again = object("e", json!({"metadata": {"uid": "e2", "resourceVersion": "1"}}));
    assert_eq!(
        list(&mut watches, vec![version("a", 5), version("b", 6), version("c", 4), again]),
        ["b@6", "c@4 back", "e gone", "e2@1 back", "d gone"]
    );
    assert!(watches.has_begun());
}

#[test]
fn a_list_that_an_answer_has_overtaken_is_not_taken_for_a_restore() {
    let mut watches = Watches::new(config());
    list(&mut watches, vec![version("early", 5), version("late", 5)]);
    assert_eq!(told(watches.take_answer(&source(), Packed::new(&version("early", 6)))), ["early@6"]);
    watches.take(&source(), WatchEvent::Listing, at(0));
    watches.take_answer(&source(), Packed::new(&version("late", 7)));
    assert_eq!(list(&mut watches, vec![version("early", 5), version("late", 5)]), ["early@5 back"]);
}

#[test]
fn an_event_that_an_answer_has_overtaken_and_an_answer_about_what_has_gone_are_no_news() {
    let mut watches = Watches::new(config());
    list(&mut watches, vec![version("a", 5)]);
    let mut apply = |object| told(watches.take(&source(), WatchEvent::Applied(Packed::new(&object)), at(0)));
    let reused = object("a", json!({"metadata": {"resourceVersion": "5"}, "spec": {"scope": "x"}}));
    assert_eq!(
        [apply(version("a", 4)), apply(version("a", 5)), apply(reused)],
        [vec![], vec![], vec!["a@5"]]
    );
    assert_eq!(told(watches.take_answer(&source(), Packed::new(&version("b", 9)))), [""; 0]);
}

#[test]
fn a_read_starts_nothing_and_a_forbidden_watch_gives_way_to_a_narrower_one() {
    let (mut watches, edge) = (Watches::new(config()), map_edge("shop"));
    started(&mut watches);
    assert!(matches!(watches.read(&edge), Reading::Pending) && watches.take_orders().is_empty());
    for name in [None, Some("map")] {
        watches.need(&edge.target);
        watches.need(&edge.target);
        let [source] = started(&mut watches).try_into().unwrap();
        assert_eq!(source.target, edge.target.at(Some("shop"), name));
        watches.take(&source, refusal(403), at(0));
    }
    assert!(matches!(watches.read(&edge), Reading::Unavailable(WaitReason::Forbidden, _)));
    watches.keep_only([&edge.target].into_iter());
    assert_eq!(watches.take_orders(), []);
    watches.keep_only([].into_iter());
    assert!(matches!(watches.take_orders()[..], [Order::Stop(_), Order::Stop(_)]));
    assert_eq!(watches.next_deadline(), None);
    watches.relist(&source());
    assert_eq!(started(&mut watches), [source()]);
}

#[test]
fn a_kind_that_is_missing_has_a_version_and_one_that_cannot_be_reached_has_none() {
    for (status, version) in [(404, Some(1)), (503, None)] {
        let mut watches = Watches::new(config());
        watches.take(&source(), refusal(status), at(0));
        assert_eq!((watches.read(&edge("a", true)).version(), watches.has_begun()), (version, true));
        assert_eq!(watches.unready_reason().unwrap(), "not every managed kind has been listed: no");
    }
}

#[test]
fn a_filter_chooses_the_watches() {
    let only = |filter: WatchFilter| {
        let key = Config::key(&map_edge("").target);
        let mut watches =
            Watches::new(config_with(KindOptions::new(), |config| drop(config.filters.insert(key, filter))));
        started(&mut watches);
        ["one", "two"].iter().for_each(|namespace| watches.need(&map_edge(namespace).target));
        Vec::from_iter(started(&mut watches).iter().map(|source| source.target.to_string()))
    };
    assert_eq!(only(WatchFilter::default()), ["ConfigMap one/*", "ConfigMap two/*"]);
    assert_eq!(only(WatchFilter::default().namespace("two")), ["ConfigMap two/*"]);
    assert_eq!(only(WatchFilter::default().all_namespaces()), ["ConfigMap *"]);
}

#[test]
fn a_watch_is_unhealthy_after_twenty_seconds_and_only_a_standing_one_fails_readiness() {
    let mut watches = Watches::new(config());
    watches.need(&map_edge("seen").target);
    watches.need(&map_edge("unseen").target);
    let [own, seen, unseen] = started(&mut watches).try_into().unwrap();
    _ = [&own, &seen].map(|source| watches.take(source, listed(vec![]), at(0)));
    _ = [&seen, &unseen].map(|source| watches.take(source, refusal(403), at(0)));
    _ = [5, 15].map(|second| {
        watches.take(&own, WatchEvent::Failed(Failure::new(Class::Transient, "away")), at(second))
    });
    assert_eq!([19, 20].map(|second| watches.pass_time(at(second))), [false, true]);
    assert_eq!(
        (watches.unhealthy().count(), watches.unready_reason(), watches.next_deadline()),
        (1, None, Some(at(25)))
    );
    watches.pass_time(at(25));
    assert_eq!(watches.unready_reason().unwrap(), "cannot watch Widget *: away");
    for (second, is_refused_again) in [(30, true), (40, false)] {
        watches.take(&own, listed(vec![]), at(second));
        if is_refused_again {
            watches.take(&own, WatchEvent::Polling(Failure::invalid("no watch")), at(second + 1));
        }
        watches.pass_time(at(second + 2));
        assert_eq!(watches.unready_reason().is_some(), is_refused_again);
    }
    watches.take(&seen, listed(vec![]), at(50));
    watches.take(&seen, WatchEvent::Polling(Failure::invalid("no watch")), at(50));
    watches.pass_time(at(52));
    assert_eq!(watches.unhealthy().count(), 0);
}

#[test]
fn an_input_has_changed_only_once_its_watch_can_tell() {
    let mut watches = Watches::new(config_with(KindOptions::new().owns::<ConfigMap>(), |_| {}));
    let maps = started(&mut watches).pop().unwrap();
    let mut sample = Sample::new("a");
    sample.rig.life.inputs.related_version = 7;
    sample.rig.life.inputs.edges = vec![edge("other", false)];
    assert_eq!(watches.changed_input(&sample.resource()), None);
    let owner = json!({"apiVersion": "example.io/v1", "kind": "Widget", "name": "a", "uid": "a"});
    let child = object("child", json!({"metadata": {"ownerReferences": [owner]}}));
    assert_eq!(told(watches.take(&maps, listed(vec![child.clone()]), at(0))), ["a related"]);
    assert_eq!(watches.changed_input(&sample.resource()), Some(Reason::Related));
    sample.rig.life.inputs.related_version = watches.related_version(&sample.resource());
    sample.edit(json!({"metadata": {"labels": {"new": "label"}}}));
    assert_eq!(watches.changed_input(&sample.resource()), Some(Reason::Metadata));
    list(&mut watches, vec![]);
    assert_eq!(watches.changed_input(&sample.resource()), Some(Reason::Dependency));
    watches.take(&maps, WatchEvent::Deleted(Packed::new(&child)), at(0));
    assert_eq!(watches.related_version(&sample.resource()), 0);
}

fn map(namespace: &str, name: &str, size: usize) -> DynamicObject {
    let metadata = json!({"namespace": namespace, "labels": {"name": name}, "managedFields": [{}]});
    object(name, json!({"metadata": metadata, "data": {"text": "x".repeat(size), "number": 0.1 + 0.2}}))
}

fn names(watches: &Watches, target: &Target) -> Option<Vec<String>> {
    let edge = Edge { target: target.clone(), ..Edge::default() };
    let Reading::Found { objects, .. } = watches.read(&edge) else { return None };
    Some(objects.iter().map(|object| object.name().1).collect())
}

#[test]
fn an_object_comes_back_whole_but_for_its_managed_fields() {
    let (mut watches, mut sent) = (Watches::new(config()), map("default", "a", 3));
    sent.data["status"] = json!({"a": null});
    list(&mut watches, vec![sent.clone()]);
    let Reading::Found { objects, .. } = watches.read(&edge("a", false)) else { panic!("not found") };
    sent.metadata.managed_fields = None;
    assert_eq!(objects[0].whole(), sent);
}

#[test]
fn what_was_in_no_page_has_gone_and_an_earlier_start_is_not_believed() {
    let mut watches = Watches::new(config());
    let [first] = started(&mut watches).try_into().unwrap();
    list(&mut watches, ["a", "b", "c"].map(|name| version(name, 5)).into());
    watches.relist(&source());
    let [second] = started(&mut watches).try_into().unwrap();
    assert_eq!([&first, &second].map(|feed| watches.is_current(feed)), [false, true]);
    for page in ["b", "a"] {
        watches.take(&source(), WatchEvent::Listing, at(0));
        assert!(
            told(watches.take(&source(), WatchEvent::Page(vec![Packed::new(&version(page, 5))]), at(0)))
                .is_empty()
        );
    }
    assert_eq!(list(&mut watches, vec![version("c", 5)]), ["b gone"]);
}

#[test]
fn of_a_large_watch_only_what_is_read_is_kept_and_the_rest_is_fetched_or_listed_again() {
    let named = |name| map_edge("shop").target.at(Some("shop"), name);
    let large = |name| map("shop", name, 2 << 20);
    for is_forbidden in [false, true] {
        let mut watches = Watches::new(config());
        watches.need(&named(Some("a")));
        let maps = started(&mut watches).pop().unwrap();
        let all = || listed(["a", "b", "c"].map(large).into());
        watches.take(&maps, all(), at(0));
        let found = ["a", "b", "none"].map(|name| names(&watches, &named(Some(name))).map(|all| all.len()));
        assert_eq!(found, [Some(1), None, Some(0)]);
        [0, 1].iter().for_each(|_| watches.need(&named(Some("b"))));
        let b = Packed::new(&large("b")).name();
        assert_eq!(watches.take_orders(), [Order::Fetch(maps.clone(), b.clone())]);
        if is_forbidden {
            watches.take_fetched(&maps, b, Err(reply(403, "no")));
        } else {
            watches.take_fetched(&maps, b, Ok(Some(Box::new(large("b")))));
            assert_eq!(names(&watches, &named(Some("b"))).unwrap(), ["b"]);
            watches.keep_only([named(Some("b"))].iter());
            assert_eq!(names(&watches, &named(Some("a"))), None);
            watches.need(&named(None));
        }
        assert_eq!((names(&watches, &named(None)), started(&mut watches)), (None, vec![maps.clone()]));
        assert!(matches!(watches.take(&maps, all(), at(0)).last(), Some(ObjectEvent::Answered { .. })));
        assert_eq!(names(&watches, &named(None)).unwrap(), ["a", "b", "c"]);
        assert!(matches!(watches.take(&maps, all(), at(0))[..], [ObjectEvent::Fetched]));
    }
}

#[test]
fn a_child_that_was_not_kept_is_missed_by_the_next_list() {
    let mut watches = Watches::new(config_with(KindOptions::new().owns::<ConfigMap>(), |_| {}));
    let (maps, mut child) = (started(&mut watches).pop().unwrap(), map("default", "child", 2 << 20));
    let owner = json!([{"apiVersion": "example.io/v1", "kind": "Widget", "name": "a", "uid": "a"}]);
    child.metadata.owner_references = serde_json::from_value(owner).unwrap();
    let versions = [vec![child.clone()], vec![child], vec![]].map(|all| {
        watches.take(&maps, listed(all), at(0));
        watches.related_version(&Sample::new("a").resource())
    });
    assert!(versions[0] != 0 && versions[1..] == [versions[0], 0], "{versions:?}");
}

#[test]
fn a_list_by_label_follows_each_change_though_a_long_one_is_remembered() {
    let mut watches = Watches::new(config());
    list(&mut watches, (0..40).map(|number| map("default", &number.to_string(), 0)).collect());
    let all = Target { name: None, ..target("") };
    let seven = Target { selector: Some(json!({"matchLabels": {"name": "7"}}).to_string()), ..all.clone() };
    watches.need(&seven);
    let read_both =
        |watches: &Watches| (names(watches, &all).unwrap().len(), names(watches, &seven).unwrap().join(" "));
    assert_eq!(read_both(&watches), (40, "7".into()));
    let mut renamed = map("default", "7", 0);
    renamed.metadata.name = Some("new".into());
    watches.take(&source(), WatchEvent::Applied(Packed::new(&renamed)), at(0));
    assert_eq!(read_both(&watches), (41, "7 new".into()));
    watches.take(&source(), WatchEvent::Applied(Packed::new(&version("7", 11))), at(0));
    assert_eq!(read_both(&watches), (41, "new".into()));
}

#[test]
fn one_watch_consolidates_many_where_it_may_and_keeps_only_what_they_read() {
    for is_allowed in [true, false] {
        let mut watches = Watches::new(config());
        started(&mut watches);
        let crowd: Vec<_> = (0..17).map(|number| map_edge(&number.to_string()).target).collect();
        crowd.iter().for_each(|target| watches.need(target));
        let mut narrow = started(&mut watches);
        let wide = narrow.pop().unwrap();
        assert_eq!((narrow.len(), wide.target.to_string()), (17, "ConfigMap *".into()));
        watches.take(&narrow[0], listed(vec![map("0", "map", 0)]), at(0));
        assert_eq!(names(&watches, &crowd[0]).unwrap(), ["map"]);
        let all = listed(vec![map("0", "map", 0), map("0", "other", 0)]);
        watches.take(&wide, if is_allowed { all } else { refusal(403) }, at(0));
        watches.keep_only(crowd.iter());
        let stopped = if is_allowed { narrow } else { vec![wide] };
        let orders = watches.take_orders();
        assert!(
            orders.len() == stopped.len()
                && stopped.into_iter().all(|one| orders.contains(&Order::Stop(one)))
        );
        assert_eq!(
            (names(&watches, &crowd[0]).unwrap(), watches.next_deadline()),
            (vec!["map".into()], None)
        );
        assert_eq!(names(&watches, &crowd[0].at(Some("0"), Some("other"))).is_none(), is_allowed);
    }
}

#[test]
fn readiness_follows_each_kinds_own_rule() {
    let ready = |kind: &str, fields: Value| {
        let (api_version, kind) = kind.rsplit_once(' ').unwrap();
        let target = Target { api_version: api_version.into(), kind: kind.into(), ..Target::default() };
        readiness::is_ready(&config(), &target, &object("a", fields))
    };
    let with =
        |kind: &str, status: &str| json!({"status": {"conditions": [{"type": kind, "status": status}]}});
    let counts = |names: &[&str]| {
        let mut status = json!({"observedGeneration": 1});
        names.iter().for_each(|name| status[name] = 2.into());
        json!({"spec": {"replicas": 2}, "status": status})
    };
    let and = |mut base: Value, more: Value| {
        merge(&mut base, more);
        base
    };
    let set = counts(&["replicas", "readyReplicas"]);
    let daemons = ["desiredNumberScheduled", "updatedNumberScheduled", "numberAvailable", "numberReady"];
    let checkpoint = |more| {
        and(
            json!({"status": {"lifecycle": {"store": "s", "state": "Ready", "generation": 1}}}),
            json!({"status": {"lifecycle": more}}),
        )
    };
    for (kind, yes, no) in [
        ("apps/v1 ReplicaSet", counts(&["replicas", "readyReplicas", "availableReplicas"]), set.clone()),
        (
            "apps/v1 StatefulSet",
            counts(&["replicas", "readyReplicas", "updatedReplicas"]),
            counts(&["replicas", "updatedReplicas"]),
        ),
        (
            "apps/v1 StatefulSet",
            and(set.clone(), json!({"spec": {"updateStrategy": {"type": "OnDelete"}}})),
            set.clone(),
        ),
        ("apps/v1 DaemonSet", counts(&daemons), counts(&daemons[..3])),
        ("apps/v1 DaemonSet", counts(&[]), json!({})),
        ("batch/v1 Job", with("Complete", "True"), with("Failed", "True")),
        ("v1 Pod", json!({"status": {"phase": "Succeeded"}}), json!({})),
        ("v1 Node", with("Ready", "True"), with("Ready", "False")),
        ("v1 PersistentVolumeClaim", json!({"status": {"phase": "Bound"}}), json!({})),
        ("apiextensions.k8s.io/v1 CustomResourceDefinition", with("Established", "True"), json!({})),
        ("networking.k8s.io/v1 Ingress", json!({}), with("Ready", "False")),
        ("v1 Service", with("Ready", "True"), json!({"metadata": {"deletionTimestamp": at(0)}})),
        ("cluster.x-k8s.io/v1 Cluster", with("Ready", "True"), json!({})),
        ("other.io/v1 Other", json!({}), with("Stalled", "True")),
        ("other.io/v1 Other", with("Other", "False"), json!({"spec": {"forProvider": {}}})),
        ("example.io/v1 Widget", with("Ready", "True"), json!({})),
        ("cert-manager.io/v1 Certificate", with("Ready", "True"), json!({})),
        ("s3.services.k8s.aws/v1alpha1 Bucket", with("ACK.ResourceSynced", "True"), json!({})),
        ("apiregistration.k8s.io/v1 APIService", with("Available", "True"), json!({})),
        ("gateway.networking.k8s.io/v1 Gateway", with("Programmed", "True"), with("Accepted", "True")),
        ("gateway.networking.k8s.io/v1 GatewayClass", with("Accepted", "True"), with("Accepted", "Unknown")),
        (
            "gateway.networking.k8s.io/v1 HTTPRoute",
            json!({"status": {"parents": [with("Accepted", "True")["status"]]}}),
            json!({"status": {"parents": []}}),
        ),
        (
            "other.io/v1 Other",
            with("Ready", "True"),
            and(with("Ready", "True"), json!({"status": {"observedGeneration": 0}})),
        ),
        ("other.io/v1 Other", checkpoint(json!({"uid": "a"})), checkpoint(json!({"uid": "backup"}))),
        ("other.io/v1 Other", checkpoint(json!({})), checkpoint(json!({"generation": 2}))),
    ] {
        assert_eq!([ready(kind, yes.clone()), ready(kind, no)], [true, false], "{kind}: {yes}");
    }
}

#[test]
fn what_is_not_ready_says_why() {
    let said = |kind: &str, status: &str| json!({"conditions": [{"type": kind, "status": status, "reason": "R", "message": "m"}]});
    let stuck = json!({"conditions": [{"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}]});
    let mut route = said("ResolvedRefs", "False");
    route["conditions"].as_array_mut().unwrap().push(json!({"type": "Accepted", "status": "True"}));
    let pulling =
        json!({"containerStatuses": [{"name": "web", "state": {"waiting": {"reason": "ErrImagePull"}}}]});
    for (kind, status, wanted) in [
        ("batch/v1 Job", said("Failed", "True"), "Failed is True: R: m"),
        ("batch/v1 Job", json!({}), "it has no Complete condition yet"),
        ("apps/v1 Deployment", stuck, "Progressing is False: ProgressDeadlineExceeded"),
        ("apps/v1 Deployment", json!({"observedGeneration": 1}), "replicas is 0, not 1"),
        ("v1 Pod", pulling, "web waits: ErrImagePull"),
        ("s3.services.k8s.aws/v1alpha1 Bucket", said("ACK.Terminal", "True"), "ACK.Terminal is True: R: m"),
        ("s3.azure.com/v1 Bucket", said("Synced", "False"), "Synced is False: R: m"),
        (
            "gateway.networking.k8s.io/v1 HTTPRoute",
            json!({"parents": [route]}),
            "ResolvedRefs is False: R: m",
        ),
    ] {
        let (api_version, kind) = kind.rsplit_once(' ').unwrap();
        let target = Target { api_version: api_version.into(), kind: kind.into(), ..Target::default() };
        let reason = crate::engine::model::unready::reason(
            &config(),
            &target,
            &object("a", json!({"status": status})),
        );
        assert_eq!(reason.unwrap(), wanted);
    }
}

#[test]
fn children_are_not_known_until_their_kind_is_listed() {
    let mut watches = Watches::new(config_with(KindOptions::new().owns::<ConfigMap>(), |_| {}));
    let (maps, owner) = (started(&mut watches).pop().unwrap(), Sample::new("a").resource());
    assert!(watches.owned_by(&owner).is_none());
    watches.take(&maps, refusal(403), at(0));
    assert!(watches.owned_by(&owner).unwrap().is_err());

    let reference = json!({"apiVersion": "example.io/v1", "kind": "Widget", "name": "a", "uid": "a"});
    let child = object("child", json!({"metadata": {"ownerReferences": [reference]}}));
    for (listed, children) in [(vec![child, version("unowned", 1)], 1), (vec![], 0)] {
        watches.take(&maps, self::listed(listed), at(0));
        assert_eq!(watches.owned_by(&owner).unwrap().unwrap().len(), children);
    }
}
