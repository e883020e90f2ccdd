ALTER TABLE threadkeep_roster RENAME TO threadkeep_visits;
-- Format 1 reads no mark in PostgreSQL. It fails to start because it cannot create this table again.
{postgres_only} CREATE TYPE threadkeep_roster AS ENUM ('in use by a newer threadkeep');
