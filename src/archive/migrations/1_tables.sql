-- Records and entries are the store's own bytes: text columns refuse NUL, and jsonb reorders keys.
CREATE TABLE IF NOT EXISTS threadkeep_copies (
    id         {key},
    tenant     TEXT NOT NULL,
    user_id    TEXT NOT NULL,
    session_id TEXT COLLATE {byte_order} NOT NULL,
    state      TEXT NOT NULL,
    -- When the copy was staged, in milliseconds; 0 once nothing of it is left to clear away.
    staged_at  BIGINT NOT NULL,
    active_at  BIGINT NOT NULL,
    head       {bytes} NOT NULL,
    record     {bytes} NOT NULL
);
CREATE INDEX IF NOT EXISTS threadkeep_copies_by_name ON threadkeep_copies (tenant, user_id, session_id);
CREATE INDEX IF NOT EXISTS threadkeep_copies_by_activity
    ON threadkeep_copies (tenant, user_id, active_at, session_id) WHERE state = 'live';
CREATE INDEX IF NOT EXISTS threadkeep_copies_to_clear
    ON threadkeep_copies (staged_at) WHERE state <> 'live' AND staged_at > 0;

CREATE TABLE IF NOT EXISTS threadkeep_entries (
    copy_id BIGINT NOT NULL,
    seq     BIGINT NOT NULL,
    record  {bytes} NOT NULL,
    -- The text's embedding, once there is one.
    vector  {bytes},
    PRIMARY KEY (copy_id, seq)
);

-- The users whose hot sessions tiering looks after.
CREATE TABLE IF NOT EXISTS threadkeep_roster (
    tenant  TEXT NOT NULL,
    user_id TEXT NOT NULL,
    due_at  BIGINT NOT NULL,
    stamp   BIGINT NOT NULL,
    PRIMARY KEY (tenant, user_id)
);
CREATE INDEX IF NOT EXISTS threadkeep_roster_by_due ON threadkeep_roster (due_at);
