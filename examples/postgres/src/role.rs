//! A role that can sign in.

use kube::ResourceExt;
use kube_rearm::{
    Failure, async_trait,
    managed::{Comparison, Connection, Created, External, Managing, Seen, WriteOnly},
};
use postgres_protocol::{escape::escape_literal, password::scram_sha_256};
use serde::{Deserialize, Serialize};

use crate::server::{Server, comment_on, quoted, seen};

/// A PostgreSQL role. The Secret NAME-connection tells an application how to sign in.
#[derive(kube::CustomResource, Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[kube(group = "postgres.kube-rearm.io", version = "v1alpha1", kind = "Role", shortname = "pgrole")]
#[kube(namespaced, status = "kube_rearm::Status")]
#[serde(rename_all = "camelCase")]
pub struct RoleSpec {
    /// A Secret with the server's `host` and `port`, and an administrator's `username` and `password`.
    server_ref: String,
    /// Its name on the server, by default the object's. It cannot change.
    name: Option<String>,
    /// A Secret with its `password`. By default one is generated, in the Secret NAME-password.
    password_ref: Option<String>,
    /// How many connections it may have at once.
    connection_limit: Option<i32>,
}

impl Role {
    pub fn role_name(&self) -> String {
        self.spec.name.as_deref().map_or(self.name_any(), |name| name.trim().into())
    }
}

/// The server is sent only a verifier, so the password is in none of its logs.
fn password_option(attempt: &Managing<'_>) -> Result<String, Failure> {
    Ok(format!("PASSWORD {}", escape_literal(&scram_sha_256(attempt.write_only("password")?.as_bytes()))))
}

pub struct Roles;

#[async_trait]
impl External for Roles {
    type Resource = Role;
    type Found = tokio_postgres::Row;

    fn write_only(&self, role: &Role) -> Vec<WriteOnly> {
        vec![match &role.spec.password_ref {
            Some(secret) => WriteOnly::from_secret("password", secret, "password"),
            None => WriteOnly::generated("password", format!("{}-password", role.name_any()), "password"),
        }]
    }

    async fn place(&self, role: &Role, attempt: &Managing<'_>) -> Result<String, Failure> {
        Ok(Server::of(attempt, &role.spec.server_ref).await?.place())
    }

    async fn find(&self, role: &Role, attempt: &Managing<'_>) -> Result<Option<Self::Found>, Failure> {
        self.find_by_id(role, &role.role_name(), attempt).await
    }

    async fn find_by_id(
        &self,
        role: &Role,
        name: &str,
        attempt: &Managing<'_>,
    ) -> Result<Option<Self::Found>, Failure> {
        let sql = "SELECT rolname, rolconnlimit, shobj_description(oid, 'pg_authid') AS comment
                   FROM pg_roles WHERE rolname::text = $1";
        Ok(Server::of(attempt, &role.spec.server_ref).await?.client.query_opt(sql, &[&name]).await?)
    }

    fn describe(&self, found: &Self::Found) -> Seen {
        seen(found.get("rolname"), found.get("comment"))
    }

    async fn compare(
        &self,
        role: &Role,
        found: &Self::Found,
        _: &Managing<'_>,
    ) -> Result<Comparison, Failure> {
        Ok(Comparison::default()
            .field("name", role.role_name(), found.get::<_, &str>("rolname"))
            .field("connectionLimit", role.spec.connection_limit, found.get::<_, i32>("rolconnlimit"))
            .fixed(["name"])
            .when_removed("connectionLimit", -1))
    }

    async fn create(&self, role: &Role, attempt: &Managing<'_>) -> Result<Created, Failure> {
        let name = role.role_name();
        let limit = role.spec.connection_limit.unwrap_or(-1);
        let create = format!(
            "CREATE ROLE {} LOGIN CONNECTION LIMIT {limit} {}",
            quoted(&name)?,
            password_option(attempt)?
        );
        let sql = format!("{create}; {}", comment_on("ROLE", &name, attempt)?);
        Server::of(attempt, &role.spec.server_ref).await?.run(&sql).await?;
        Ok(Created::id(name))
    }

    async fn update(&self, role: &Role, found: &Self::Found, attempt: &Managing<'_>) -> Result<(), Failure> {
        let mut sql = format!("ALTER ROLE {}", quoted(found.get("rolname"))?);
        if let Some(limit) = attempt.changes().get("connectionLimit").and_then(|limit| limit.as_i64()) {
            sql += &format!(" CONNECTION LIMIT {limit}");
        }
        if attempt.changes().contains_key("password") {
            sql += &format!(" {}", password_option(attempt)?);
        }
        Server::of(attempt, &role.spec.server_ref).await?.run(&sql).await
    }

    async fn delete(&self, role: &Role, found: &Self::Found, attempt: &Managing<'_>) -> Result<(), Failure> {
        let sql = format!("DROP ROLE IF EXISTS {}", quoted(found.get("rolname"))?);
        Server::of(attempt, &role.spec.server_ref).await?.run(&sql).await
    }

    async fn stamp(&self, role: &Role, found: &Self::Found, attempt: &Managing<'_>) -> Result<(), Failure> {
        let sql = comment_on("ROLE", found.get("rolname"), attempt)?;
        Server::of(attempt, &role.spec.server_ref).await?.run(&sql).await
    }

    async fn connection(
        &self,
        role: &Role,
        found: &Self::Found,
        attempt: &Managing<'_>,
    ) -> Result<Option<Connection>, Failure> {
        let server = Server::of(attempt, &role.spec.server_ref).await?;
        let secret = Connection::new(format!("{}-connection", role.name_any()));
        let secret = secret.value("host", &server.host).value("port", server.port);
        Ok(Some(
            secret
                .value("username", found.get::<_, &str>("rolname"))
                .value("password", attempt.write_only("password")?),
        ))
    }
}
