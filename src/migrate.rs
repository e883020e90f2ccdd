//! Brings SQL tables up to date. Steps run in order, each in one transaction with the row that
//! records it, so a kill leaves a step either done or not begun.

use async_trait::async_trait;

use crate::error::{Error, Result};

#[async_trait]
pub trait Migrate: Sync {
    /// How many rows `threadkeep_migrations` has for `part`: 0 if there is no such table.
    async fn steps_done(&self, part: &'static str) -> Result<i64>;

    /// Runs statements as one transaction.
    async fn transact(&self, sql: String) -> Result<()>;

    /// Runs those of `steps` that are due for a `part` of the service, which may share its database
    /// with another. A released step never changes, and a new format adds at least one.
    async fn migrate(&self, part: &'static str, steps: &[String]) -> Result<()> {
        let mut done = self.steps_done(part).await?;
        while let Some(step) = steps.get(done as usize) {
            // Of the replicas that try one step, the primary key lets only the first through.
            let outcome = self.transact(format!(
                "CREATE TABLE IF NOT EXISTS threadkeep_migrations
                     (part TEXT, step BIGINT, PRIMARY KEY (part, step));
                 INSERT INTO threadkeep_migrations VALUES ('{part}', {done} + 1); {step}"
            ));
            let (outcome, tried) = (outcome.await, done + 1);
            done = self.steps_done(part).await?;
            match outcome {
                _ if done >= tried => {}
                Err(Error::Unavailable(cause) | Error::StoreFull(cause)) => {
                    let what = format!("step {tried} of the {part}'s migrations failed");
                    return Err(Error::Internal(format!("{what}: {cause}")));
                }
                other => return other,
            }
        }
        let newer = || format!("the {part}'s tables are from a newer threadkeep; upgrade this one");
        let is_ours = done as usize == steps.len();
        (is_ours.then_some(())).ok_or_else(|| Error::NewerFormat(newer()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sqlite::{Access, Database};

    fn steps(tables: &[&str]) -> Vec<String> {
        Vec::from_iter(
            tables
                .iter()
                .map(|name| format!("CREATE TABLE {name} (n);")),
        )
    }

    #[tokio::test]
    async fn a_step_that_stops_halfway_leaves_nothing_and_runs_again() {
        let database = Database::open("memory:", true).unwrap();
        let mut broken = steps(&["a", "b"]);
        broken[1] += "SELECT missing;";
        let said = database
            .migrate("store", &broken)
            .await
            .unwrap_err()
            .to_string();
        assert!(
            said.contains("step 2") && said.contains("missing"),
            "{said}"
        );
        database
            .migrate("store", &steps(&["a", "b"]))
            .await
            .unwrap();
        let older = database.migrate("store", &steps(&["a"])).await;
        assert!(matches!(older, Err(Error::NewerFormat(_))));
    }

    #[tokio::test]
    async fn parts_share_a_database_and_racing_replicas_run_each_step_once() {
        let database = Database::open("memory:", true).unwrap();
        let (store, archive) = (steps(&["a", "b"]), steps(&["c"]));
        let parts = [("store", &store), ("store", &store), ("archive", &archive)];
        let starts = parts.map(|(part, steps)| database.migrate(part, steps));
        futures_util::future::try_join_all(starts).await.unwrap();
        let read = |db: &rusqlite::Connection| Ok(db.execute_batch("SELECT * FROM a, b, c")?);
        database.run("test", Access::Read, read).await.unwrap();
    }
}
