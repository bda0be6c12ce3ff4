//! The gate under a plain reconciler: its children, the calls that it wraps, and its cleanup.

use kube_rearm::Verb;

use super::*;

/// Applies two ConfigMaps.
fn parents() -> Simulator {
    crate::scripted!(|_, thing, attempt| {
        if !attempt.lifecycle().is_deleting() {
            for name in ["one", "two"] {
                attempt.apply(&config_map(name, &thing.spec.size.to_string())).await?;
            }
        }
        Ok(Progress::Ready)
    })
}

fn values(sim: &Simulator) -> Vec<String> {
    sim.list::<ConfigMap>().into_iter().filter_map(|map| map.data?.remove("value")).collect()
}

/// Makes a bucket, wraps each call, and sends one of them on every attempt.
fn buckets() -> Simulator {
    crate::scripted!(|world, thing, attempt| {
        let (cloud, tag, size) = (Model::of(world), json!(attempt.identity()), thing.spec.size);
        let found = cloud.find(|one| one["tag"] == tag).await?;
        let id = found.as_ref().and_then(|one| one["id"].as_str()).unwrap_or_default();
        if attempt.lifecycle().is_deleting() {
            if found.is_some() {
                attempt.action(Verb::Delete, "bucket").id(id).send(cloud.delete(id)).await?;
            }
            return Ok(Progress::Ready);
        }
        if thing.spec.scope == "slow" && found.is_some() {
            return Ok(Progress::in_progress("Starting", "it is starting", MINUTE));
        }
        if thing.spec.scope == "touch" {
            attempt.action(Verb::Update, "lease").send(async { Ok::<_, Failure>(()) }).await?;
        }
        match &found {
            None => {
                let create = cloud.create(json!({"tag": tag, "size": size}));
                attempt
                    .action(Verb::Create, "bucket")
                    .send_for_id(create, |made| made["id"].as_str().map(String::from))
                    .await?;
                if thing.spec.scope == "slow" {
                    return Ok(Progress::in_progress("Starting", "it is made", MINUTE));
                }
            }
            Some(one) if one["size"] != size => {
                let action = attempt.action(Verb::Update, "bucket").id(id).field("size", &one["size"], size);
                action.send(cloud.update(id, json!({"size": size}))).await?;
            }
            Some(_) => {}
        }
        Ok(Progress::Ready)
    })
}

#[test]
fn observe_stops_apply_and_status_says_that_other_calls_cannot_be_held() {
    let mut sim = parents();
    let a = sim.add(annotated(thing("a"), annotations::MANAGEMENT, "observe"));
    assert_has!(
        sim.trouble(&a),
        "NotObserved",
        "ConfigMap default/one does not exist",
        "ConfigMap default/two"
    );
    assert_has!(sim.condition(&a, "Ungated"), "any other is still sent");
    assert_eq!(sim.child_writes(), 0);

    sim.tell(&a, annotations::MANAGEMENT, "full");
    assert_eq!((sim.condition(&a, "Ungated"), sim.condition(&a, "Observing")), (Value::Null, Value::Null));
    sim.add(annotated(thing("a").size(1), annotations::MANAGEMENT, "observe"));
    assert_has!(sim.condition(&a, "Observing"), "WouldUpdate", "update ConfigMap default/two");
    assert_eq!((sim.state(&a), values(&sim), sim.child_writes()), (State::Ready, vec!["0".into(); 2], 2));
}

#[test]
fn one_plan_has_every_child_that_would_change_and_one_approval_applies_them() {
    let mut sim = parents();
    let a = sim.add(annotated(thing("a"), annotations::MANAGEMENT, "approve"));
    assert_eq!(
        sim.planned(&a),
        ["create ConfigMap default/one (edit)", "create ConfigMap default/two (edit)"]
    );
    sim.approve(&a);
    assert_eq!((sim.state(&a), values(&sim)), (State::Ready, vec!["0".into(); 2]));
    sim.check_promises().unwrap();
}

#[test]
fn a_child_that_has_drifted_waits_while_its_parent_stays_ready_and_is_corrected_once_approved() {
    let mut sim = parents();
    let a = sim.add(thing("a"));
    sim.tell(&a, annotations::MANAGEMENT, "approve");
    sim.apply(&config_map("two", "edited"));
    sim.advance(3 * HOUR);
    let planned = [r#"update ConfigMap default/two (drift): data.value "edited" -> "0""#];
    assert_eq!((sim.state(&a), sim.planned(&a)), (State::Ready, planned.map(String::from).into()));
    sim.approve(&a);
    assert_eq!((values(&sim), sim.plan(&a)), (vec!["0".into(); 2], None));
}

#[test]
fn a_call_that_is_sent_on_every_attempt_does_not_keep_the_next_from_being_approved() {
    let (mut sim, mut a) = (buckets(), annotated(thing("a"), annotations::MANAGEMENT, "approve"));
    a.spec.scope = "touch".into();
    let a = sim.add(a);
    for planned in ["update lease (edit)", "create bucket (edit)"] {
        sim.advance(HOUR);
        assert_eq!(sim.planned(&a), [planned]);
        sim.approve(&a);
    }
    assert_eq!((sim.state(&a), sim.ids().len()), (State::Ready, 1));
}

#[test]
fn a_cleanup_is_one_delete_which_a_burst_holds_and_an_uninstall_or_observe_skips() {
    let mut sim = buckets();
    let all = sim.add_old(5);
    sim.step(Step::DeleteAll((&all[0]).into()));
    sim.advance(MINUTE);
    assert_eq!(sim.planned(&all[0]), ["delete what it made (deletion)"]);
    sim.approve(&all[0]);
    assert_eq!((sim.exists(&all[0]), sim.ids().len()), (false, 4));
    sim.tell(&all[1], annotations::MANAGEMENT, "observe");
    assert!(!sim.exists(&all[1]));
    sim.step(Step::Uninstall((&all[0]).into()));
    sim.advance(MINUTE);
    assert_eq!((sim.list::<Thing>().len(), sim.ids().len()), (0, 4));

    let back = sim.add(all[2].clone());
    sim.then(Step::Confirm((&back).into()));
    sim.add(back.clone().size(5));
    assert_eq!((sim.sizes().len(), sim.sizes().into_iter().sum()), (4, 5));
}

#[test]
fn a_second_create_of_what_it_has_made_is_a_missing_resource() {
    let mut sim = buckets();
    let a = sim.add(thing("a"));
    sim.model().tamper("id-1", Value::Null);
    sim.step(Step::LoseDisk);
    sim.advance(2 * HOUR);
    assert_has!(sim.condition(&a, "Stalled"), "ResourceMissing", "bucket id-1 has gone");
    sim.approve(&a);
    assert_eq!((sim.state(&a), sim.ids()), (State::Ready, vec!["id-2".to_owned()]));
}

#[test]
fn a_restored_object_changes_and_deletes_nothing_until_it_is_adopted_and_a_copy_needs_no_adoption() {
    for restore in [Step::Recreate, Step::Move] {
        let mut sim = buckets();
        let a = sim.add(thing("a"));
        sim.then(Step::Copy((&a).into(), "copy".into()));
        sim.remove(&thing("copy"));
        assert_eq!(sim.list::<Thing>().len(), 1);

        sim.then(restore((&a).into()));
        assert_eq!((sim.state(&a), sim.condition(&a, "Inherited").is_object()), (State::Ready, true));
        sim.add(thing("a").size(2));
        assert_eq!((sim.hold(&a), sim.sizes()), (Some(Hold::Inherited), vec![0]));
        sim.remove(&a);
        sim.approve(&a);
        assert_eq!((sim.hold(&a), sim.ids().len()), (Some(Hold::Inherited), 1));
        sim.then(Step::Confirm((&a).into()));
        sim.advance(10 * SECOND);
        assert_eq!((sim.exists(&a), sim.ids().len()), (false, 0));
    }
}

#[test]
fn a_seed_that_someone_has_pinned_in_words_is_no_inheritance() {
    let mut sim = buckets();
    let a = sim.add(annotated(thing("a"), annotations::IDENTITY, "production"));
    sim.remove(&a);
    assert_eq!((sim.exists(&a), sim.ids().len()), (false, 0));
}

#[test]
fn a_replacement_that_is_lost_before_its_object_is_ready_is_asked_about_again() {
    let (mut sim, mut a) = (buckets(), thing("a"));
    a.spec.scope = "slow".into();
    let a = sim.add(a);
    for lost in ["id-1", "id-2"] {
        sim.model().tamper(lost, Value::Null);
        sim.advance(10 * MINUTE);
        assert_eq!((sim.hold(&a), sim.ids().len()), (Some(Hold::ResourceMissing), 0));
        sim.approve(&a);
        assert_eq!(sim.ids().len(), 1);
    }
}

#[test]
fn a_cleanup_that_a_restore_has_cut_short_lets_no_later_one_past_the_gate() {
    let mut sim = crate::scripted!(|world, _, attempt| {
        if !attempt.lifecycle().is_deleting() {
            return Ok(Progress::Ready);
        }
        world.cloud(|cleanups: &mut u32| *cleanups += 1);
        Ok(Progress::in_progress("Deleting", "it is going", HOUR))
    });
    let a = sim.add(thing("a"));
    for step in [Step::Snapshot, Step::Delete((&a).into()), Step::Restore] {
        sim.then(step);
    }
    sim.tell(&a, annotations::DELETION_POLICY, "confirm");
    assert_has!(sim.history(&a), "unknown: delete what it made");
    let cleanups = sim.world().cloud(|cleanups: &mut u32| *cleanups);
    sim.remove(&a);
    assert_eq!(
        (sim.hold(&a), sim.world().cloud(|all: &mut u32| *all)),
        (Some(Hold::ConfirmDeletion), cleanups)
    );
}

/// Sets the password that the Secret `login` has.
fn roles(options: fn() -> KindOptions<Thing>) -> Simulator {
    Simulator::new(0, move |world| {
        let roles = script!(world, |world, thing, attempt| {
            let password = attempt.require::<Secret>("login").await?.data.unwrap().remove("token").unwrap().0;
            let (old_size, old_password) = world.cloud(|set: &mut (u32, Vec<u8>)| set.clone());
            let mut action = attempt.action(Verb::Update, "role");
            if old_size != thing.spec.size {
                action = action.field("size", old_size, thing.spec.size);
            }
            if old_password != password {
                action = action.field("password", "", String::from_utf8_lossy(&password));
            }
            let wanted = (thing.spec.size, password);
            if wanted != (old_size, old_password) {
                action
                    .send(world.call(|set: &mut (u32, Vec<u8>)| Ok(std::mem::replace(set, wanted))))
                    .await?;
            }
            Ok(Progress::Ready)
        });
        Operator::new().manage_with(roles, options())
    })
}

fn password(sim: &Simulator) -> String {
    String::from_utf8(sim.world().cloud(|set: &mut (u32, Vec<u8>)| set.1.clone())).unwrap()
}

/// With no status the object has not changed since the snapshot, so only the Secret shows the restore.
#[test]
fn a_restore_of_etcd_revives_no_old_password() {
    let kinds: [fn() -> KindOptions<Thing>; 2] = [KindOptions::new, || KindOptions::new().without_status()];
    for (options, is_made_anew) in kinds.into_iter().flat_map(|options| [(options, false), (options, true)]) {
        let mut sim = roles(options);
        sim.apply(&secret("login", "old-password"));
        let a = sim.add(thing("a"));
        sim.step(Step::Snapshot);
        if is_made_anew {
            sim.delete(&secret("login", ""));
            sim.step(Step::Replace((&secret("login", "")).into()));
        }
        sim.then(Step::Apply((&secret("login", "new-password")).into()));
        assert_eq!(password(&sim), "new-password");
        sim.step(Step::Restore);
        sim.advance(2 * HOUR);
        assert_eq!(password(&sim), "new-password");
        assert_eq!(sim.lifecycle(&a).plan().unwrap().reason, Hold::Rollback);
        assert!(!sim.status(&a).to_string().contains("-password"));
    }
}

#[test]
fn an_approval_covers_no_secret_that_its_plan_did_not_show() {
    let mut sim = roles(KindOptions::new);
    sim.apply(&secret("login", "old-password"));
    let a = sim.add(thing("a"));
    sim.add(annotated(thing("a").size(2), annotations::MANAGEMENT, "approve"));
    sim.stop();
    sim.step(Step::Approve((&a).into()));
    sim.apply(&secret("login", "new-password"));
    sim.start();
    sim.advance(HOUR);
    assert_eq!((password(&sim), sim.plan(&a).unwrap().approved), ("old-password".into(), false));
}

#[test]
fn an_approval_that_comes_while_an_attempt_runs_is_not_lost() {
    let mut sim = crate::scripted!(|world, _, attempt| {
        if world.cloud(|is_busy: &mut bool| std::mem::take(is_busy)) {
            tokio::time::sleep(30 * SECOND).await;
            return Ok(Progress::in_progress("Busy", "it is busy", MINUTE));
        }
        attempt.apply(&config_map("one", "0")).await?;
        Ok(Progress::Ready)
    });
    let a = sim.add(annotated(thing("a"), annotations::MANAGEMENT, "approve"));
    sim.world().cloud(|is_busy: &mut bool| *is_busy = true);
    for step in [Step::Retry, Step::Approve] {
        sim.step(step((&a).into()));
        sim.advance(5 * SECOND);
    }
    sim.ready_within(5 * MINUTE, &a);
}
