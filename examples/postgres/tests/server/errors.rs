//! What `?` makes of each client's errors.

use kube_rearm::{Class, Failure};
use sqlx_core::{connection::Connection, executor::Executor};
use sqlx_postgres::{PgConnectOptions, PgConnection};

use crate::bed::*;

fn through_sqlx(password: &str, statement: &'static str) -> Failure {
    let options = PgConnectOptions::new_without_pgpass().host("127.0.0.1").port(port()).database("postgres");
    let work = async {
        let mut connection =
            PgConnection::connect_with(&options.username(ADMIN.0).password(password)).await?;
        connection.execute(statement).await?;
        Ok::<_, Failure>(())
    };
    tokio::runtime::Runtime::new().unwrap().block_on(work).unwrap_err()
}

#[test]
fn an_error_of_either_client_keeps_its_sqlstate() {
    for (password, statement, state, class, is_in_doubt) in [
        (ADMIN.1, "CREATE ROLE postgres", "42710", Class::Conflict, false),
        (ADMIN.1, "CREATE ROLE pg_mine", "42939", Class::Invalid, false),
        (ADMIN.1, "CREATE DATABASE a OWNER nobody", "42704", Class::Dependency, false),
        (ADMIN.1, "SET statement_timeout = 1; SELECT pg_sleep(9)", "57014", Class::Transient, false),
        (ADMIN.1, "SELECT pg_terminate_backend(pg_backend_pid())", "57P01", Class::Transient, true),
        ("wrong", "SELECT 1", "28P01", Class::Auth, false),
    ] {
        let of_tokio_postgres = Failure::from(sql((ADMIN.0, password), "postgres", statement).unwrap_err());
        for failure in [of_tokio_postgres, through_sqlx(password, statement)] {
            let read = (failure.code(), failure.class(), failure.may_have_taken_effect());
            assert_eq!(read, (Some(state), class, is_in_doubt), "{failure}");
        }
    }
}
