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
        let newer =
            format!("the {part}'s tables were written by a newer threadkeep; upgrade this one");
        (done as usize == steps.len())
            .then_some(())
            .ok_or(Error::NewerFormat(newer))
    }
}
