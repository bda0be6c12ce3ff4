//! A release that changes the children of a plain reconciler.

use k8s_openapi::api::apps::v1::Deployment;
use kube_rearm::{Attempt, Reconciler, async_trait};

use super::*;

const BAD: u32 = 666;

/// With `waits`, it is Ready only once its Deployment is. Many reconcilers do not look.
struct Sites {
    version: Version,
    waits: bool,
}

#[async_trait]
impl Reconciler for Sites {
    type Resource = Thing;

    async fn reconcile(&self, thing: &Thing, attempt: &Attempt) -> Outcome {
        let image = format!("web:{}", self.version.value);
        let pods = json!({"spec": {"containers": [{"name": "web", "image": image}]}});
        let spec = json!({"replicas": 1, "selector": {}, "template": pods});
        let web: Deployment =
            serde_json::from_value(json!({"metadata": {"name": thing.name()}, "spec": spec}))?;
        let web = attempt.apply(&web).await?;
        attempt.apply(&config_map(thing.name(), "page")).await?;
        attempt.set_status(seen(image));
        if self.waits && !web.ready {
            return Ok(Progress::in_progress("RollingOut", "its pods are starting", MINUTE));
        }
        Ok(Progress::Ready)
    }
}

fn operator<const WAITS: bool>(world: &World) -> Operator {
    let version = Version::of(world);
    version.operator().manage_with(Sites { version, waits: WAITS }, version.options())
}

fn image(web: &Deployment) -> String {
    json!(web)["spec"]["template"]["spec"]["containers"][0]["image"].as_str().unwrap().into()
}

impl Fleet {
    /// Lets time pass, in which the pods of any image but the bad one turn Ready.
    fn run_pods(&mut self, minutes: u32) {
        for _ in 0..minutes {
            for web in self.sim.list::<Deployment>() {
                self.set_pods(&web, i32::from(image(&web) != format!("web:{BAD}")));
            }
            self.sim.advance(MINUTE);
        }
    }

    fn set_pods(&mut self, web: &Deployment, ready: i32) {
        let mut web = json!(web);
        web["status"] = json!({"observedGeneration": web["metadata"]["generation"], "replicas": 1, "updatedReplicas": 1, "readyReplicas": ready, "availableReplicas": ready});
        self.sim.apply(&serde_json::from_value::<Deployment>(web).unwrap());
    }

    fn with_image(&self, value: u32) -> usize {
        self.sim.list::<Deployment>().iter().filter(|web| image(web) == format!("web:{value}")).count()
    }
}

#[test]
fn pods_that_never_turn_ready_stop_a_release_at_one_object_whether_or_not_the_reconciler_looks() {
    for (build, unready) in [(operator::<true> as fn(&World) -> Operator, 1), (operator::<false>, 0)] {
        let mut fleet = Fleet::new(20, build);
        fleet.run_pods(2);
        fleet.start(wanting(BAD));
        for restart in [Step::Crash, Step::Failover, Step::LoseDisk] {
            fleet.run_pods(61);
            fleet.sim.then(restart);
        }
        assert_eq!((fleet.with_image(BAD), fleet.unready().len(), fleet.waiting().len()), (1, unready, 19));
        assert!(fleet.waiting().iter().all(|one| fleet.sim.status(one)["seen"] == "web:0"));
        let release = fleet.release();
        assert_eq!((release.at_work, release.stopped), (1, true));
        assert_has!(release.cause.unwrap(), "Deployment default/t", "has not turned Ready");

        fleet.start(wanting(2));
        fleet.run_pods(12);
        assert_eq!((fleet.with_image(2), fleet.unready().len(), fleet.release().done), (20, 0, 20));
    }
}

#[test]
fn while_it_waits_another_childs_drift_is_corrected_and_its_own_pods_count() {
    let mut fleet = Fleet::new(3, operator::<true>);
    fleet.run_pods(2);
    fleet.start(wanting(BAD));
    fleet.run_pods(61);
    let waiter = fleet.waiting().remove(0);
    fleet.sim.then(Step::Apply((&config_map(waiter.name(), "defaced")).into()));
    assert_eq!(fleet.sim.get(&config_map(waiter.name(), "")).unwrap().data.unwrap()["value"], "page");

    let web =
        fleet.sim.list::<Deployment>().into_iter().find(|web| web.metadata.name == waiter.metadata.name);
    fleet.set_pods(&web.unwrap(), 0);
    fleet.sim.advance(5 * SECOND);
    assert_eq!((fleet.sim.state(&waiter), fleet.with_image(BAD)), (State::Provisioning, 1));
    fleet.run_pods(1);
    assert_eq!((fleet.sim.state(&waiter), fleet.with_image(BAD)), (State::Ready, 1));
}

#[test]
fn a_child_that_was_never_ready_stops_no_release() {
    let mut fleet = Fleet::new(5, operator::<false>);
    fleet.start(wanting(2));
    fleet.sim.advance(HOUR + MINUTE);
    assert_eq!(fleet.with_image(2), 5);
}

#[test]
fn a_preview_changes_no_child_and_no_status() {
    let mut fleet = Fleet::new(5, operator::<true>);
    fleet.run_pods(2);
    fleet.start(Version { is_preview: true, ..wanting(2) });
    let planned =
        fleet.those(|sim, one| sim.lifecycle(one).plan().is_some() && sim.status(one)["seen"] == "web:0");
    assert_eq!((planned.len(), fleet.with_image(0), fleet.unready().len()), (5, 5, 0));
}
