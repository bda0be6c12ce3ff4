//! A resource that keeps waking itself says so.

use crate::cloud::*;

#[test]
fn one_that_stamps_its_own_object_is_reported_and_one_with_a_busy_day_is_not() {
    let mut sim = crate::scripted!(|_, thing, attempt| {
        attempt.read::<ConfigMap>("settings").await?;
        if thing.name() == "stamps" {
            attempt.annotate("example.io/seen", Some(&attempt.lifecycle().attempts().to_string())).await?;
        }
        Ok(Progress::Ready)
    });
    let (stamps, calm) = (sim.add(thing("stamps")), sim.add(thing("calm")));
    for minute in 0..60 {
        sim.apply(&config_map("settings", &minute.to_string()));
        sim.advance(MINUTE);
    }
    assert_eq!((sim.warnings(&stamps), sim.warnings(&calm)), (vec!["WakeLoop".to_owned(); 3], vec![]));
    assert_has!(sim.events(&stamps)[0].message, "last 20 attempts", "writes what it reads");
    assert!(!sim.metrics().contains("loop=\"Wake\"} 0"));
}
