-- A session without a name is being staged or removed: no read finds it, and the sweep clears it.
CREATE TABLE IF NOT EXISTS sessions (
    id         INTEGER PRIMARY KEY,
    owner      TEXT NOT NULL,
    name       TEXT,
    listed_at  INTEGER,
    expires_at INTEGER,
    head       BLOB NOT NULL
) STRICT;
CREATE UNIQUE INDEX IF NOT EXISTS sessions_by_name ON sessions (owner, name);
CREATE INDEX IF NOT EXISTS sessions_by_activity ON sessions (owner, listed_at, name);
CREATE INDEX IF NOT EXISTS sessions_by_expiry ON sessions (expires_at) WHERE expires_at IS NOT NULL;

-- Apart from the head, so that an append doesn't rewrite the metadata.
CREATE TABLE IF NOT EXISTS records (session INTEGER PRIMARY KEY, record BLOB NOT NULL) STRICT;

-- A slot is session << 32 | seq, which keeps a session's entries together with no second index.
CREATE TABLE IF NOT EXISTS entries (slot INTEGER PRIMARY KEY, record BLOB NOT NULL) STRICT;
CREATE TABLE IF NOT EXISTS attachments (slot INTEGER PRIMARY KEY, value BLOB NOT NULL) STRICT;

CREATE TABLE IF NOT EXISTS given_ids (
    session INTEGER NOT NULL,
    id      TEXT NOT NULL,
    seq     INTEGER NOT NULL,
    PRIMARY KEY (session, id)
) STRICT, WITHOUT ROWID;

-- Session 0 holds a user's own receipts.
CREATE TABLE IF NOT EXISTS receipts (
    owner      TEXT NOT NULL,
    session    INTEGER NOT NULL,
    name       BLOB NOT NULL,
    value      BLOB NOT NULL,
    expires_at INTEGER NOT NULL,
    PRIMARY KEY (owner, session, name)
) STRICT, WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS receipts_by_expiry ON receipts (expires_at);
