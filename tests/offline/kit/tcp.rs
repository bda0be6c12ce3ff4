//! Virtual time does not run away from a slow server behind `proxy_tcp`.

use std::{
    io::{Read, Write},
    net::TcpListener,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
    thread,
};

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::cloud::*;

/// An operator whose server acknowledges a request at once, and carries it out much later. It counts those done.
fn with_slow_server() -> (Simulator, Arc<AtomicU32>) {
    let (listener, done) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicU32::new(0)));
    let (server, count) = (listener.local_addr().unwrap(), done.clone());
    thread::spawn(move || {
        for mut connection in listener.incoming().map(Result::unwrap) {
            while connection.read_exact(&mut [0]).is_ok() {
                connection.write_all(b"a").ok();
                thread::sleep(SECOND / 5);
                count.fetch_add(1, SeqCst);
                connection.write_all(b"b").ok();
            }
        }
    });
    let mut sim = Simulator::new(0, move |world| {
        Operator::new().manage(script!(world.proxy_tcp(server), |address, _, _| {
            let mut connection = tokio::net::TcpStream::connect(address).await?;
            // As in most database clients, a task of its own has the connection.
            let exchange = tokio::spawn(async move {
                connection.write_all(b"?").await?;
                connection.read_exact(&mut [0; 2]).await
            });
            tokio::time::timeout(MINUTE, exchange).await.expect("a reply in time").unwrap()?;
            Ok(Progress::Ready)
        }))
    });
    sim.apply(&thing("a"));
    (sim, done)
}

#[test]
fn the_rest_of_a_reply_comes_before_the_clients_timeout() {
    let (mut sim, done) = with_slow_server();
    sim.advance(5 * MINUTE);
    assert_eq!(sim.lifecycle(&thing("a")).state(), State::Ready);
    assert_eq!((sim.attempts(&thing("a")).len(), done.load(SeqCst)), (1, 1));
}

#[test]
fn a_request_whose_reply_is_lost_has_had_its_effect() {
    let (mut sim, done) = with_slow_server();
    sim.fault(Fault::LoseReply);
    sim.step(Step::AdvanceCalls(1));
    sim.advance(SECOND / 10);
    assert_eq!(done.load(SeqCst), 1);
}

#[test]
fn a_request_does_not_outlive_the_operator() {
    let (mut sim, done) = with_slow_server();
    sim.step(Step::AdvanceCalls(1));
    sim.stop();
    sim.advance(SECOND / 10);
    assert_eq!(done.load(SeqCst), 1);
}

#[test]
fn a_request_does_not_outlive_the_simulator() {
    let (mut sim, done) = with_slow_server();
    sim.step(Step::AdvanceCalls(1));
    drop(sim);
    assert_eq!(done.load(SeqCst), 1);
}
