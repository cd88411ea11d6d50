-- The newest checks of each remote.
CREATE TABLE checks (
    remote     TEXT   NOT NULL,
    -- The request's id, which sorts by time.
    id         TEXT   NOT NULL,
    -- Of the remote's settings.
    version    BIGINT NOT NULL,
    has_commit BIGINT NOT NULL,
    document   TEXT   NOT NULL,
    PRIMARY KEY (remote, id)
);

CREATE TABLE console_sessions (
    -- Digests of the cookie and of the principal.
    id        TEXT   NOT NULL PRIMARY KEY,
    principal TEXT   NOT NULL,
    -- In milliseconds since 1970.
    ends_at   BIGINT NOT NULL,
    sealed    TEXT   NOT NULL
);
