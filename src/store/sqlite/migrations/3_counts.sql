-- How many listed sessions each user has, so that a create need not count them.
CREATE TABLE session_counts (owner TEXT PRIMARY KEY, count INTEGER NOT NULL) STRICT, WITHOUT ROWID;
INSERT INTO session_counts
    SELECT owner, count(*) FROM sessions WHERE listed_at IS NOT NULL GROUP BY owner;

-- A session joins the list as it gets its name, and leaves it as it loses that or is swept.
CREATE TRIGGER session_named AFTER UPDATE OF name ON sessions
    WHEN old.listed_at IS NULL AND new.listed_at IS NOT NULL
BEGIN
    INSERT INTO session_counts VALUES (new.owner, 1) ON CONFLICT DO UPDATE SET count = count + 1;
END;
CREATE TRIGGER session_retired AFTER UPDATE OF name ON sessions
    WHEN old.listed_at IS NOT NULL AND new.listed_at IS NULL
BEGIN
    UPDATE session_counts SET count = count - 1 WHERE owner = old.owner;
END;
CREATE TRIGGER session_swept AFTER DELETE ON sessions WHEN old.listed_at IS NOT NULL
BEGIN
    UPDATE session_counts SET count = count - 1 WHERE owner = old.owner;
END;
CREATE TRIGGER last_session_gone AFTER UPDATE ON session_counts WHEN new.count = 0
BEGIN
    DELETE FROM session_counts WHERE owner = new.owner;
END;
