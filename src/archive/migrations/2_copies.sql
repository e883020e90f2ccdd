-- Format 1 moved sessions here and back. Only its live copies hold anything that is needed.
DELETE FROM threadkeep_entries WHERE copy_id IN (SELECT id FROM threadkeep_copies WHERE state <> 'live');
DELETE FROM threadkeep_copies WHERE state <> 'live';
DROP INDEX threadkeep_copies_by_name;
DROP INDEX threadkeep_copies_to_clear;
DROP TABLE threadkeep_roster;
-- Format 1 reads no mark in PostgreSQL. It fails to start because it cannot create this table again.
{postgres_only} CREATE TYPE threadkeep_roster AS ENUM ('in use by a newer threadkeep');

-- A log has one row, which is 'staged' until its first copy is complete, and then 'live'.
-- These three take the place of the head's own fields, which a head of format 1 lacks.
ALTER TABLE threadkeep_copies ADD COLUMN archived BIGINT NOT NULL DEFAULT 1;
ALTER TABLE threadkeep_copies ADD COLUMN born_at BIGINT NOT NULL DEFAULT 0;
ALTER TABLE threadkeep_copies ADD COLUMN copy_number BIGINT NOT NULL DEFAULT 1;
-- The number of the latest attempt to copy the log. Only that attempt may change the row.
ALTER TABLE threadkeep_copies ADD COLUMN claim BIGINT NOT NULL DEFAULT 1;
-- The id that a copy had until its log diverged from it.
ALTER TABLE threadkeep_copies ADD COLUMN recovered_from TEXT NOT NULL DEFAULT '';
-- From here on staged_at is when an unfinished attempt last added entries, or 0.
UPDATE threadkeep_copies SET staged_at = 0 WHERE staged_at <> 0;

-- Format 1 could leave a session with several live copies, and showed the oldest.
UPDATE threadkeep_copies SET recovered_from = session_id, session_id = 'chat_' || {random_hex}
    WHERE id NOT IN (SELECT min(id) FROM threadkeep_copies GROUP BY tenant, user_id, session_id);

CREATE UNIQUE INDEX threadkeep_copies_by_name ON threadkeep_copies (tenant, user_id, session_id);
CREATE INDEX threadkeep_copies_by_flag
    ON threadkeep_copies (tenant, user_id, archived, active_at, session_id) WHERE state = 'live';
CREATE INDEX threadkeep_copies_staged ON threadkeep_copies (id) WHERE state = 'staged';

-- A hash of each log or user that was deleted lately, and when, in microseconds.
CREATE TABLE threadkeep_deletions (hash {bytes} PRIMARY KEY, deleted_at BIGINT NOT NULL);
CREATE INDEX threadkeep_deletions_by_time ON threadkeep_deletions (deleted_at);
