-- Not tied to a run's row, so that decisions outlive pruning.
CREATE TABLE decisions (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    server TEXT NOT NULL,
    source TEXT NOT NULL,
    finding TEXT NOT NULL,
    -- The run on which it was made. It counts there and in later runs.
    since INTEGER NOT NULL,
    data TEXT NOT NULL
);
CREATE INDEX decisions_by_finding ON decisions (server, source, finding);

-- The decision in force and the history, as worked out for this run.
ALTER TABLE findings ADD COLUMN triage TEXT;
