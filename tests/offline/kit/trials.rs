//! One attempt at a time, and the hook around attempts.

use std::sync::Arc;

use kube::ResourceExt;
use kube_rearm::{Around, Attempt, Work, async_trait, testing::Trial};
use parking_lot::Mutex;

use crate::cloud::*;

fn reconciler() -> Script<()> {
    script!((), |(), thing, attempt| {
        if attempt.lifecycle().is_deleting() {
            attempt.forget("tries");
            return Ok(Progress::Ready);
        }
        let login = attempt.require::<Secret>("login").await?;
        thing.require_all(attempt).await?;
        attempt.remember("tries", attempt.remembered("tries").unwrap_or_default() + "|").await?;
        attempt.apply(&config_map("child", &thing.spec.size.to_string())).await?;
        attempt
            .note("SignedIn", &format!("with {}", String::from_utf8_lossy(&login.data.unwrap()["token"].0)));
        attempt.set_status(seen(attempt.now()));
        attempt.set_condition("Warm", "Sun", "it shines");
        Ok(Progress::Ready)
    })
}

#[tokio::test]
async fn a_trial_shows_what_an_attempt_returned_read_remembered_and_set() {
    let mut trial = Trial::new(reconciler(), &thing("a"));
    let waiting = trial.reconcile().await;
    assert_eq!(
        (waiting.result.unwrap_err().class(), waiting.read),
        (Class::Dependency, vec!["Secret default/login".into()])
    );

    let first = trial.given(&secret("login", "hunter-two")).remembering("tries", "|").reconcile().await;
    assert_eq!((first.result, &*first.remembered["tries"]), (Ok(Progress::Ready), "||"));
    assert_eq!((&first.applied[0]["data"], first.object.finalizers().len()), (&json!({"value": "0"}), 1));
    assert!(first.notes[0].0 == "SignedIn" && !first.notes[0].1.contains("hunter"), "{:?}", first.notes);
    assert_has!(json!(first.object.status), "it shines");

    let second = trial.later(HOUR).reconcile().await;
    let time = |one: &Thing| one.status.clone().unwrap().seen.unwrap().parse().unwrap();
    assert_eq!((between(time(&first.object), time(&second.object)), second.applied.len()), (HOUR, 0));
    assert_eq!(trial.given(&thing("a").size(2)).reconcile().await.applied[0]["data"]["value"], "2");

    let gone = trial.cleanup().await;
    assert_eq!((gone.remembered.get("tries"), gone.object.finalizers().len()), (None, 0));
}

#[tokio::test]
async fn a_trial_takes_a_dependency_for_ready_by_its_status() {
    let mut trial = Trial::new(Arc::new(reconciler()), &thing("a").needs("b"));
    let waiting = trial.given(&secret("login", "hunter-two")).given(&thing("b")).reconcile().await;
    assert_has!(waiting.result.unwrap_err(), "Thing default/b");
    let mut ready_b = json!(thing("b"));
    let ready = json!({"type": "Ready", "status": "True", "reason": "Ready", "message": "", "lastTransitionTime": "2030-01-01T00:00:00Z"});
    ready_b["status"] = json!({"conditions": [ready]});
    let b: Thing = serde_json::from_value(ready_b).unwrap();
    assert_eq!(trial.given(&b).reconcile().await.result, Ok(Progress::Ready));
}

struct Hook(&'static str, Arc<Mutex<Vec<String>>>);

#[async_trait]
impl Around for Hook {
    async fn around(&self, attempt: &Attempt, work: Work<'_>) -> Outcome {
        let (Self(name, log), size) = (self, work.object().data["spec"]["size"].clone());
        log.lock().push(format!("{name} begins {} {size}", attempt.resource().name));
        assert_ne!(size, 2, "in the hook");
        let outcome = work.await;
        log.lock().push(format!("{name} ends {}", outcome.is_ok()));
        outcome
    }
}

#[test]
fn hooks_nest_in_order_see_a_panic_as_a_failure_and_may_panic_themselves() {
    let log = Arc::<Mutex<Vec<String>>>::default();
    let own = log.clone();
    let mut sim = Simulator::new(0, move |_| {
        let panics = script!((), |(), thing, _| {
            assert_ne!(thing.spec.size, 1, "in the reconciler");
            Ok(Progress::Ready)
        });
        let operator = Operator::new().manage(panics).around_attempts(Hook("outer", own.clone()));
        operator.around_attempts(Hook("inner", own.clone()))
    });
    sim.add(thing("a"));
    assert_eq!(*log.lock(), ["outer begins a 0", "inner begins a 0", "inner ends true", "outer ends true"]);
    let (b, c) = (sim.add(thing("b").size(1)), sim.add(thing("c").size(2)));
    assert_eq!(log.lock()[6..8], ["inner ends false", "outer ends false"]);
    assert_has!(sim.history(&b), "in the reconciler");
    assert_has!(sim.history(&c), "in the hook");
}
