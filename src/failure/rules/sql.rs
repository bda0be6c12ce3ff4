//! Databases: SQLSTATE as PostgreSQL lists it, and the error numbers of MySQL.

use super::row::{Row, codes, words};
use crate::failure::Class::*;

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    codes("25P02").always_mean(Aftermath, "[25P02] commands ignored until end of transaction block"),
    words("current transaction is aborted").always_mean(Aftermath, "pq: current transaction is aborted"),
    codes("08000 08001 08003 08004 08006 08007 25006 40001 40003 40P01 53300 55P03 57014 57P01 57P02 57P03")
        .mean(Transient, "[57P03] the database system is starting up"),
    codes("53000 53100 53200 53400").mean(Quota, "[53100] could not extend file"),
    codes("28000 28P01 42501").mean(Auth, "[42501] must be owner of table a"),
    codes("3D000 3F000 42P01 42704 42883 23503 58P01").mean(Dependency, "[23503] insert or update violates foreign key constraint"),
    codes("23505 23P01 42P04 42P06 42P07 42701 42710 42723 2BP01 55006")
        .mean(Conflict, "[2BP01] role \"a\" cannot be dropped because some objects depend on it"),
    codes("0A000 0LP01 22001 22003 22007 22008 22012 22021 22023 22P02 23502 23514 42601 42602 42622 42804 42809 42939 42P16 42P17")
        .mean(Invalid, "[42939] role name \"pg_a\" is reserved"),
    words("database system is starting|shutting|in, deadlock, could not serialize access, read-only transaction, server has gone away")
        .mean(Transient, "pq: the database system is starting up"),
    words("too many clients|connections, remaining connection slots").mean(Transient, "pq: sorry, too many clients already"),
    words("must be superuser|owner|member, no pg_hba.conf entry").mean(Auth, "pq: must be member of role \"a\""),
    words("violates foreign key, unknown database").mean(Dependency, "Unknown database 'shop'"),
];

/// Cloudflare and others use the same numbers, so these go by `MySQL` in front, which only the
/// reader of texts puts there.
#[rustfmt::skip]
pub(super) const MYSQL: &[Row] = &[
    codes("MySQL1040 MySQL1053 MySQL1205 MySQL1213 MySQL1290 MySQL2002 MySQL2003 MySQL2006 MySQL2013")
        .mean(Transient, "[MySQL1290] The server is running with the --read-only option"),
    codes("MySQL1114 MySQL1203 MySQL1226").mean(Quota, "[MySQL1114] The table 'a' is full"),
    codes("MySQL1044 MySQL1045 MySQL1130 MySQL1142 MySQL1227 MySQL1410").mean(Auth, "[MySQL1130] Host 'a' is not allowed to connect"),
    codes("MySQL1049 MySQL1133 MySQL1146 MySQL1452").mean(Dependency, "[MySQL1452] Cannot add or update a child row"),
    codes("MySQL1007 MySQL1050 MySQL1062 MySQL1396 MySQL1451").mean(Conflict, "[MySQL1396] Operation CREATE USER failed"),
    codes("MySQL1059 MySQL1064 MySQL1067 MySQL1071 MySQL1102 MySQL1115 MySQL1273 MySQL1406 MySQL1470 MySQL1819")
        .mean(Invalid, "[MySQL1819] Your password does not satisfy the current policy requirements"),
];
