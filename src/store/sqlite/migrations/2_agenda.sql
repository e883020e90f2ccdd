-- Also in the head. Few sessions have it, so appends to the others write no entry of the index.
ALTER TABLE sessions ADD COLUMN archived INTEGER NOT NULL DEFAULT 0;
CREATE INDEX archived_by_activity ON sessions (owner, listed_at, name) WHERE archived = 1;

-- The logs that are due a visit by the job that copies them to an archive.
CREATE TABLE agenda (log TEXT PRIMARY KEY, due_at INTEGER NOT NULL) STRICT, WITHOUT ROWID;
CREATE INDEX agenda_by_time ON agenda (due_at);

-- One row: the settings under which every log was last put on the agenda.
CREATE TABLE scanned (settings TEXT NOT NULL) STRICT;
INSERT INTO scanned VALUES ('');
