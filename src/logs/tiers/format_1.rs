//! The embedded store of format 1 moved archived sessions to tables beside its own. Now the flag is
//! all that it needs, so they move back. Each step can be repeated after a kill.

use futures_util::future::try_join_all;

use super::Tiers;
use super::relation::Relation;
use crate::error::Result;
use crate::model::{Guard, LogKey};

impl Tiers {
    pub async fn move_all_to_store(&self) -> Result<()> {
        while let keys @ [_, ..] = &self.archive.some_keys().await?[..] {
            try_join_all(keys.iter().map(|key| self.step_to_store(key))).await?;
        }
        Ok(())
    }

    async fn step_to_store(&self, key: &LogKey) -> Result<()> {
        let (claim, found) = self.archive.claim(key, 0).await?;
        let Some(hot) = self.hot.read_uncached(key).await? else {
            return match found.copy {
                Some(_) => self.restore(key).await,
                None => self.archive.remove(claim).await,
            };
        };
        match self.compare(&hot, &found).await? {
            (Relation::Behind, _) => self.hot.delete(key, Guard::default()).await.map(drop),
            (Relation::Diverged, _) => self.set_aside(key, claim).await,
            (_, copy) => {
                let receipts = copy.as_ref().map_or(&[][..], |copy| &copy.record.receipts);
                self.return_receipts(key, receipts).await?;
                self.archive.remove(claim).await
            }
        }
    }
}
