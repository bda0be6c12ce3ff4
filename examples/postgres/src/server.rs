//! What both kinds need of a server: a connection, quoting, and a comment to carry the identity.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::Secret;
use kube_rearm::{
    Failure,
    managed::{External, Managed, Managing, Seen},
};
use postgres_protocol::escape::{escape_identifier, escape_literal};
use tokio_postgres::{Client, Config, NoTls};

const TIMEOUT: Duration = Duration::from_secs(60);
/// PostgreSQL cuts a longer name short, and it could then be someone else's.
const MAX_NAME: usize = 63;
const TAG: &str = "kube-rearm.io/identity=";

/// What the layer is told of PostgreSQL: reads see every commit, and no two things have one name.
pub fn managed<E: External>(external: E) -> Managed<E> {
    Managed::new(external).read_lag(Duration::from_secs(1)).call_timeout(TIMEOUT).unique_names()
}

pub struct Server {
    pub client: Client,
    pub host: String,
    pub port: u16,
}

impl Server {
    /// The attempt's one connection to the server that a Secret describes.
    pub async fn of(attempt: &Managing<'_>, secret: &str) -> Result<Arc<Self>, Failure> {
        attempt.once(Self::connect(attempt, secret)).await
    }

    async fn connect(attempt: &Managing<'_>, secret: &str) -> Result<Self, Failure> {
        let data = attempt.require::<Secret>(secret).await?.data.unwrap_or_default();
        let text = |key: &str| data.get(key).map(|value| String::from_utf8_lossy(&value.0).trim().to_owned());
        let missing = |key: &str| Failure::invalid(format!("the Secret {secret} has no usable key {key}"));
        let host = text("host").ok_or_else(|| missing("host"))?;
        let port = text("port").map_or(Ok(5432), |port| port.parse()).map_err(|_| missing("port"))?;
        let mut config = Config::new();
        config
            .host(&host)
            .port(port)
            .user(text("username").ok_or_else(|| missing("username"))?)
            .password(&data.get("password").ok_or_else(|| missing("password"))?.0)
            .dbname("postgres")
            .connect_timeout(TIMEOUT)
            .options(format!("-c statement_timeout={}", TIMEOUT.as_millis()));
        let (client, connection) = config.connect(NoTls).await?;
        // It ends when the attempt drops the client.
        tokio::spawn(connection);
        Ok(Self { client, host, port })
    }

    pub fn place(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    /// Runs statements. Several are one transaction.
    pub async fn run(&self, sql: &str) -> Result<(), Failure> {
        Ok(self.client.batch_execute(sql).await?)
    }
}

/// A name as SQL. These statements take no parameters, so this is what keeps a name from being more than one.
pub fn quoted(name: &str) -> Result<String, Failure> {
    if name.is_empty() || name.len() > MAX_NAME || name.contains('\0') {
        return Err(Failure::invalid(format!("{name:?} is no name: use 1 to {MAX_NAME} bytes")));
    }
    Ok(escape_identifier(name))
}

/// The statement that puts the identity and the holder on a `ROLE` or a `DATABASE`.
pub fn comment_on(sort: &str, name: &str, attempt: &Managing<'_>) -> Result<String, Failure> {
    let comment = format!("{TAG}{} {}", attempt.identity(), attempt.holder().unwrap_or_default());
    Ok(format!("COMMENT ON {sort} {} IS {}", quoted(name)?, escape_literal(comment.trim_end())))
}

/// What that comment says.
pub fn seen(name: &str, comment: Option<&str>) -> Seen {
    let mut words =
        comment.and_then(|comment| comment.strip_prefix(TAG)).unwrap_or_default().split_whitespace();
    Seen::new(name).identity(words.next()).holder(words.next())
}
