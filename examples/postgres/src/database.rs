//! A database, with its owner and the roles that may connect to it.

use std::collections::BTreeSet;

use kube::ResourceExt;
use kube_rearm::{
    Failure, async_trait,
    managed::{Comparison, Created, External, Managing, Seen},
};
use serde::{Deserialize, Serialize};

use crate::{
    role::Role,
    server::{Server, comment_on, quoted, seen},
};

/// A PostgreSQL database.
#[derive(kube::CustomResource, Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[kube(group = "postgres.kube-rearm.io", version = "v1alpha1", kind = "Database")]
#[kube(namespaced, status = "kube_rearm::Status")]
#[serde(rename_all = "camelCase")]
pub struct DatabaseSpec {
    /// A Secret with the server's `host` and `port`, and an administrator's `username` and `password`.
    server_ref: String,
    /// Its name on the server, by default the object's. It cannot change.
    name: Option<String>,
    /// The Role that owns it.
    owner_ref: String,
    /// The other Roles that are granted CONNECT. Everyone else's grant is revoked.
    #[serde(default)]
    grants: Vec<String>,
}

impl Database {
    fn database_name(&self) -> String {
        self.spec.name.as_deref().map_or(self.name_any(), |name| name.trim().into())
    }

    /// The names on the server of its owner, and of the others that may connect.
    async fn roles(&self, attempt: &Managing<'_>) -> Result<(String, BTreeSet<String>), Failure> {
        let owner = attempt.require::<Role>(&self.spec.owner_ref).await?.role_name();
        let mut others = BTreeSet::new();
        for role in &self.spec.grants {
            others.insert(attempt.require::<Role>(role).await?.role_name());
        }
        others.remove(&owner);
        Ok((owner, others))
    }
}

fn grants(found: &tokio_postgres::Row) -> BTreeSet<String> {
    found.get::<_, Vec<String>>("grants").into_iter().collect()
}

pub struct Databases;

#[async_trait]
impl External for Databases {
    type Resource = Database;
    type Found = tokio_postgres::Row;

    async fn prepare(&self, database: &Database, attempt: &Managing<'_>) -> Result<(), Failure> {
        database.roles(attempt).await.map(drop)
    }

    async fn place(&self, database: &Database, attempt: &Managing<'_>) -> Result<String, Failure> {
        Ok(Server::of(attempt, &database.spec.server_ref).await?.place())
    }

    async fn find(
        &self,
        database: &Database,
        attempt: &Managing<'_>,
    ) -> Result<Option<Self::Found>, Failure> {
        self.find_by_id(database, &database.database_name(), attempt).await
    }

    async fn find_by_id(
        &self,
        database: &Database,
        name: &str,
        attempt: &Managing<'_>,
    ) -> Result<Option<Self::Found>, Failure> {
        let sql = "SELECT datname, pg_get_userbyid(datdba) AS owner, shobj_description(oid, 'pg_database') AS comment,
                     ARRAY(SELECT CASE grantee WHEN 0 THEN 'public' ELSE pg_get_userbyid(grantee)::text END
                           FROM aclexplode(coalesce(datacl, acldefault('d', datdba)))
                           WHERE privilege_type = 'CONNECT' AND grantee <> datdba) AS grants
                   FROM pg_database WHERE datname::text = $1";
        Ok(Server::of(attempt, &database.spec.server_ref).await?.client.query_opt(sql, &[&name]).await?)
    }

    fn describe(&self, found: &Self::Found) -> Seen {
        seen(found.get("datname"), found.get("comment"))
    }

    async fn compare(
        &self,
        database: &Database,
        found: &Self::Found,
        attempt: &Managing<'_>,
    ) -> Result<Comparison, Failure> {
        let (owner, others) = database.roles(attempt).await?;
        Ok(Comparison::default()
            .field("name", database.database_name(), found.get::<_, &str>("datname"))
            .field("owner", owner, found.get::<_, &str>("owner"))
            .field("grants", others, grants(found))
            .fixed(["name"]))
    }

    /// This statement cannot share a transaction, so the identity follows in `stamp`.
    async fn create(&self, database: &Database, attempt: &Managing<'_>) -> Result<Created, Failure> {
        let name = database.database_name();
        let (owner, _) = database.roles(attempt).await?;
        let sql = format!("CREATE DATABASE {} OWNER {}", quoted(&name)?, quoted(&owner)?);
        Server::of(attempt, &database.spec.server_ref).await?.run(&sql).await?;
        Ok(Created::id(name))
    }

    async fn update(
        &self,
        database: &Database,
        found: &Self::Found,
        attempt: &Managing<'_>,
    ) -> Result<(), Failure> {
        let name = quoted(found.get("datname"))?;
        let (owner, others) = database.roles(attempt).await?;
        let changes = |field: &str| attempt.changes().contains_key(field);
        // Revoking comes first, so that a role which becomes the owner keeps what it gets as that.
        let mut sql = String::new();
        for role in grants(found).difference(&others).filter(|_| changes("grants")) {
            sql += &format!("REVOKE CONNECT ON DATABASE {name} FROM {};", quoted(role)?);
        }
        if changes("owner") {
            sql += &format!("ALTER DATABASE {name} OWNER TO {};", quoted(&owner)?);
        }
        for role in others.iter().filter(|_| changes("grants")) {
            sql += &format!("GRANT CONNECT ON DATABASE {name} TO {};", quoted(role)?);
        }
        Server::of(attempt, &database.spec.server_ref).await?.run(&sql).await
    }

    async fn delete(
        &self,
        database: &Database,
        found: &Self::Found,
        attempt: &Managing<'_>,
    ) -> Result<(), Failure> {
        let sql = format!("DROP DATABASE IF EXISTS {}", quoted(found.get("datname"))?);
        Server::of(attempt, &database.spec.server_ref).await?.run(&sql).await
    }

    async fn stamp(
        &self,
        database: &Database,
        found: &Self::Found,
        attempt: &Managing<'_>,
    ) -> Result<(), Failure> {
        let sql = comment_on("DATABASE", found.get("datname"), attempt)?;
        Server::of(attempt, &database.spec.server_ref).await?.run(&sql).await
    }
}
