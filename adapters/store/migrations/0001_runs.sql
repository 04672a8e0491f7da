CREATE TABLE runs (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    parent INTEGER REFERENCES runs ON DELETE CASCADE,
    key TEXT NOT NULL,
    grants TEXT NOT NULL,
    -- All that must stay the same for finished units to count after a resume.
    basis TEXT NOT NULL DEFAULT '',
    server TEXT NOT NULL,
    spec TEXT NOT NULL,
    target TEXT NOT NULL,
    execution TEXT,
    status TEXT NOT NULL DEFAULT 'queued',
    phase TEXT NOT NULL DEFAULT 'queued',
    detail TEXT NOT NULL DEFAULT '',
    done INTEGER NOT NULL DEFAULT 0,
    total INTEGER NOT NULL DEFAULT 0,
    calls INTEGER NOT NULL DEFAULT 0,
    version TEXT NOT NULL,
    created REAL NOT NULL,
    started REAL,
    ended REAL,
    attempts INTEGER NOT NULL DEFAULT 1,
    paused INTEGER NOT NULL DEFAULT 0,
    error TEXT NOT NULL DEFAULT '',
    stderr TEXT NOT NULL DEFAULT ''
);
CREATE INDEX runs_open ON runs (key) WHERE ended IS NULL;
CREATE INDEX runs_by_server ON runs (server, seq);
CREATE INDEX runs_by_parent ON runs (parent, seq);

CREATE TABLE leases (
    run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    token TEXT NOT NULL,
    host TEXT NOT NULL,
    pid INTEGER NOT NULL,
    born REAL NOT NULL,
    expires REAL NOT NULL
);

CREATE TABLE units (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    name TEXT NOT NULL,
    data TEXT NOT NULL,
    UNIQUE (run, name)
);

CREATE TABLE findings (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    id TEXT NOT NULL,
    severity INTEGER NOT NULL,
    proven INTEGER NOT NULL,
    status TEXT NOT NULL,
    tool TEXT NOT NULL,
    data TEXT NOT NULL,
    UNIQUE (id, run)
);
CREATE INDEX findings_worst_first ON findings (run, severity DESC, proven DESC, id, status, tool);

CREATE TABLE coverage (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    tool TEXT NOT NULL,
    "check" TEXT NOT NULL,
    outcome TEXT NOT NULL,
    weight INTEGER NOT NULL,
    probes INTEGER NOT NULL,
    PRIMARY KEY (run, tool, "check")
) WITHOUT ROWID;

CREATE TABLE tools (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    name TEXT NOT NULL,
    planned INTEGER NOT NULL DEFAULT 0,
    reached INTEGER NOT NULL DEFAULT 0,
    reason TEXT,
    last_reply TEXT,
    UNIQUE (run, name)
);

CREATE TABLE remarks (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    kind TEXT NOT NULL,
    text TEXT NOT NULL,
    UNIQUE (run, kind, text)
);

CREATE TABLE usage (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    name TEXT NOT NULL,
    amount INTEGER NOT NULL,
    PRIMARY KEY (run, name)
) WITHOUT ROWID;

CREATE TABLE artifacts (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    data TEXT NOT NULL,
    UNIQUE (run, kind, key)
);
