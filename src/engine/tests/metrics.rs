use super::*;
use crate::{
    Class,
    engine::telemetry::metrics::{Meter, Metrics},
};

/// Every sample that is not zero, but a histogram's buckets.
fn shown(metrics: &Metrics) -> Vec<String> {
    let (mut registry, mut text) = (prometheus_client::registry::Registry::default(), String::new());
    metrics.register(&mut registry);
    prometheus_client::encoding::text::encode_registry(&mut text, &registry).unwrap();
    let samples = text
        .lines()
        .filter(|line| line.starts_with("rearm_") && !line.contains("_bucket") && !line.ends_with(" 0"));
    samples.map(|line| line[6..].replace("kind=\"Widget\"", "").replace(['{', '}', '"'], "")).collect()
}

#[test]
fn counters_follow_a_resource_and_gauges_end_with_the_engine() {
    let (metrics, mut a) = (Metrics::default(), Sample::new("a"));
    let mut meter = Meter::new(metrics.clone(), &config());
    meter.follow(&a.take_up(), at(0));
    meter.follow(&a.start(), at(0));
    meter.follow(&a.end(Outcome::failed(&Failure::new(Class::Quota, "no"), at(0))), at(0));
    meter.follow(&a.give(Input::Retry("now".into())), at(1));
    meter.follow(&a.start(), at(1));
    meter.follow(&a.end(Outcome::ready()), at(7));
    meter.follow(&a.end(Outcome::ready()), at(9));
    meter.started("Widget", Duration::from_secs(2));
    meter.unhealthy(3);
    let counters = [
        "attempts_total 1",
        "failures_total,class=Quota 1",
        "rearms_total,reason=Manual 1",
        "time_to_ready_seconds_sum 7.0",
        "time_to_ready_seconds_count 1",
        "queue_delay_seconds_sum 2.0",
        "queue_delay_seconds_count 1",
    ];
    assert_eq!(shown(&metrics), [&["resources,state=Ready 1"], &counters[..], &["blind_watches 3"]].concat());
    drop(meter);
    assert_eq!(shown(&metrics), counters);
}

#[test]
fn what_is_cleaned_up_or_gone_is_counted_nowhere() {
    let (metrics, [mut cleaned, mut left, mut gone]) = (Metrics::default(), ["a", "b", "c"].map(Sample::new));
    let mut meter = Meter::new(metrics.clone(), &config());
    [&mut cleaned, &mut left, &mut gone].into_iter().for_each(|one| meter.follow(&one.take_up(), at(0)));
    meter.follow(&cleaned.give(Input::Deleting(2)), at(0));
    meter.follow(&cleaned.start(), at(0));
    meter.follow(&cleaned.end(Outcome::ready()), at(0));
    left.activity = Activity::Yielded;
    meter.follow(&left.change(Occasion::Yielded), at(0));
    meter.follow(&left.change(Occasion::Seen), at(0));
    meter.follow(&gone.change(Occasion::Gone), at(0));
    assert_eq!(shown(&metrics), ["resources,state=Pending 1", "standing_back 1"]);
    [cleaned, left].into_iter().for_each(|mut one| meter.follow(&one.change(Occasion::Gone), at(0)));
    assert_eq!(shown(&metrics), [""; 0]);
}
