-- Entries that were stored with the change that they tell of, until the log's writer takes them into the chain.
ALTER TABLE audit_batches RENAME TO audit_inbox;
-- An HMAC of the entries. Without it, whoever can write here could have the gateway sign anything.
ALTER TABLE audit_inbox ADD COLUMN tag TEXT NOT NULL DEFAULT '';
DROP TABLE audit_terms;

-- One row. Whoever appends or deletes locks it first.
CREATE TABLE audit_head (
    sequence   BIGINT NOT NULL,
    -- The time of the latest entry so far, in microseconds since 1970.
    latest     BIGINT NOT NULL,
    -- Signed: where the chain ends, and after which entry it begins.
    checkpoint TEXT   NOT NULL,
    start      TEXT   NOT NULL
);
INSERT INTO audit_head (sequence, latest, checkpoint, start) VALUES (0, 0, '', '');

-- A row for each request would cost more CPU than the request, so a row holds up to 256 entries.
CREATE TABLE audit_blocks (
    first    BIGINT NOT NULL PRIMARY KEY,
    -- No entry of this or a later block is earlier, and none of this or an earlier block is later. So both only rise.
    earliest BIGINT NOT NULL,
    latest   BIGINT NOT NULL,
    -- JSON Lines: their length, and the lines compressed with Zstandard.
    bytes    BIGINT NOT NULL,
    entries  BYTEA  NOT NULL
);
CREATE INDEX audit_blocks_by_earliest ON audit_blocks (earliest, first);
CREATE INDEX audit_blocks_by_latest ON audit_blocks (latest, first);

-- Which of a segment's 64 stripes have an entry with a term, as bits. See src/audit/index.rs.
CREATE TABLE audit_index (
    epoch   BIGINT NOT NULL,
    term    BIGINT NOT NULL,
    segment BIGINT NOT NULL,
    stripes BIGINT NOT NULL,
    PRIMARY KEY (epoch, term, segment)
);

-- The terms of new blocks, 8 bytes each, until they are merged into the index.
CREATE TABLE audit_unindexed (
    stripe BIGINT NOT NULL,
    terms  BYTEA  NOT NULL
);

-- The requests that have no definite conclusion, and the entry that stands for each meanwhile.
CREATE TABLE audit_open (
    request_id TEXT   NOT NULL PRIMARY KEY,
    sequence   BIGINT NOT NULL,
    rank       BIGINT NOT NULL
);
CREATE INDEX audit_open_by_sequence ON audit_open (sequence);

-- How far each webhook and export has read the log.
CREATE TABLE feeds (
    -- Such as `webhooks/refresh`.
    name      TEXT   NOT NULL PRIMARY KEY,
    -- It has dealt with the entries up to `through`, and may read those after `needs` again.
    through   BIGINT NOT NULL,
    needs     BIGINT NOT NULL,
    -- Empty unless its last round failed.
    problem   TEXT   NOT NULL
);

-- Which replica runs a background task, and until when in milliseconds since 1970.
CREATE TABLE leases (
    name   TEXT   NOT NULL PRIMARY KEY,
    holder TEXT   NOT NULL,
    until  BIGINT NOT NULL
);
