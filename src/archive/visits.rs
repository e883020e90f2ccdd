//! The users that tiering visits, each with the time of the next visit. Replicas share them out
//! by taking the due ones, so nothing ever scans the hot store.

use super::{Archive, Row, of_user};
use crate::error::Result;
use crate::model::UserKey;

pub struct Visit {
    pub user: UserKey,
    /// Changes with each enrolment, so that the end of a visit cannot cancel a later enrolment.
    stamp: i64,
}

impl Archive {
    /// Schedules visits to a user. The first is due at once.
    pub async fn enrol(&self, user: &UserKey) -> Result<()> {
        let sql = "INSERT INTO threadkeep_visits VALUES ($1, $2, 0, $3)
                   ON CONFLICT (tenant, user_id) DO UPDATE SET stamp = $3";
        let parameters = of_user(user, [fastrand::i64(..).into()]);
        self.engine.run(sql, parameters).await.map(drop)
    }

    /// Some of the users that are due. They fall due again at `retry_at`, unless the visit ends.
    pub async fn take_visits(&self, now: u64, retry_at: u64) -> Result<Vec<Visit>> {
        let sql = "UPDATE threadkeep_visits SET due_at = $2
                   WHERE due_at <= $1 AND (tenant, user_id) IN
                       (SELECT tenant, user_id FROM threadkeep_visits
                        WHERE due_at <= $1 ORDER BY due_at LIMIT 8)
                   RETURNING tenant, user_id, stamp";
        let visit = |mut row: Row| {
            let (user, stamp) = (row.user()?, row.number()?);
            Ok(Visit { user, stamp })
        };
        let times = [now, retry_at].map(|time| (time as i64).into());
        let rows = self.engine.run(sql, times.into()).await?;
        rows.into_iter().map(visit).collect()
    }

    /// With no next visit, the user is no longer visited.
    pub async fn end_visit(&self, visit: &Visit, next: Option<u64>) -> Result<()> {
        let (sql, value) = match next {
            Some(next) => (
                "UPDATE threadkeep_visits SET due_at = $3 WHERE tenant = $1 AND user_id = $2",
                next as i64,
            ),
            None => (
                "DELETE FROM threadkeep_visits WHERE tenant = $1 AND user_id = $2 AND stamp = $3",
                visit.stamp,
            ),
        };
        let parameters = of_user(&visit.user, [value.into()]);
        self.engine.run(sql, parameters).await.map(drop)
    }

    /// Cancels all visits to a user.
    pub async fn strike_off(&self, user: &UserKey) -> Result<()> {
        let sql = "DELETE FROM threadkeep_visits WHERE tenant = $1 AND user_id = $2";
        self.engine.run(sql, of_user(user, [])).await.map(drop)
    }
}
