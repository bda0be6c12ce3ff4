// As a counterexample prints it, but for the second attribute.
#[test]
#[should_panic(expected = "no duplicate")]
fn keeps_no_duplicate() {
    use kube_rearm::testing::Fault;
    use kube_rearm::testing::Step;
    use std::time::Duration;
    let scenario = scenario().seed(0); // the one that failed
    let object = |index: usize| scenario.objects()[index].clone();
    let steps = [
        Step::Fault(Fault::LoseReply),
        Step::Apply(object(0)),
        Step::Advance(Duration::from_secs(540)),
    ];
    scenario.replay(&steps).unwrap();
}
