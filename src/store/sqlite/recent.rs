//! What the embedded store knows without a query: the heads in use, and what changed for the users
//! that a search follows. Only the database's thread adds to it, after each sync.

use std::collections::VecDeque;

use hashlink::LruCache;
use parking_lot::Mutex;

use crate::model::{Head, LogKey, Op, OpId, UserKey};
use crate::store::Changes;

const HEADS: usize = 32_768;
const FEEDS: usize = 4096;
const FEED_LENGTH: usize = 256;

pub struct Recent {
    heads: Mutex<LruCache<LogKey, Head>>,
    feeds: Mutex<LruCache<UserKey, Feed>>,
}

struct Feed {
    /// Tells this feed's cursors from those of one that was forgotten.
    name: OpId,
    total: usize,
    newest_first: VecDeque<String>,
}

impl Recent {
    pub fn new() -> Self {
        Self {
            heads: Mutex::new(LruCache::new(HEADS)),
            feeds: Mutex::new(LruCache::new(FEEDS)),
        }
    }

    pub fn head(&self, key: &LogKey) -> Option<Head> {
        self.heads.lock().get(key).copied()
    }

    pub fn saw(&self, key: LogKey, head: Option<Head>) {
        match head {
            Some(head) => self.heads.lock().insert(key, head),
            None => self.heads.lock().remove(&key),
        };
    }

    pub fn changed(&self, key: LogKey, head: Option<Head>) {
        // The head first: whoever hears of the change must then read the new state.
        self.saw(key.clone(), head);
        self.announce(&key);
    }

    pub fn announce(&self, key: &LogKey) {
        if let Some(feed) = self.feeds.lock().peek_mut(&key.user) {
            feed.total += 1;
            feed.newest_first.push_front(key.id.to_string());
            feed.newest_first.truncate(FEED_LENGTH);
        }
    }

    /// The heads go with their sessions, so only the feed is left to forget.
    pub fn forget(&self, user: &UserKey) {
        self.feeds.lock().remove(user);
    }

    pub fn changes(&self, user: &UserKey, cursor: Option<&str>) -> Changes {
        let mut feeds = self.feeds.lock();
        if !feeds.contains_key(user) {
            let feed = Feed {
                name: Op::begin().id,
                total: 0,
                newest_first: VecDeque::new(),
            };
            feeds.insert(user.clone(), feed);
        }
        let feed = feeds.get(user).expect("it was just inserted");
        let unseen = (cursor.and_then(|cursor| cursor.split_once('-')))
            .filter(|(name, _)| feed.name.is(name))
            .and_then(|(_, seen)| feed.total.checked_sub(seen.parse().ok()?))
            .filter(|&unseen| unseen <= feed.newest_first.len());
        Changes {
            cursor: format!("{}-{}", feed.name, feed.total),
            sessions: unseen.map(|unseen| feed.newest_first.range(..unseen).cloned().collect()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cursor_gives_what_followed_it_until_it_is_too_old_or_its_feed_is_forgotten() {
        let (recent, tenant, id) = (Recent::new(), "t".into(), "ada".into());
        let user = UserKey { tenant, id };
        let since = |cursor: &str| recent.changes(&user, Some(cursor)).sessions;
        let start = recent.changes(&user, None);
        assert_eq!((start.sessions, since("nonsense-0")), (None, None));
        assert_eq!(since(&start.cursor), Some(vec![]));
        recent.announce(&user.session("a"));
        let second = recent.changes(&user, None).cursor;
        assert_eq!(since(&start.cursor), Some(vec!["a".into()]));
        (0..FEED_LENGTH).for_each(|_| recent.announce(&user.session("b")));
        assert_eq!(since(&start.cursor), None);
        assert_eq!(since(&second), Some(vec!["b".into(); FEED_LENGTH]));
        recent.forget(&user);
        assert_eq!(since(&start.cursor), None);
    }
}
