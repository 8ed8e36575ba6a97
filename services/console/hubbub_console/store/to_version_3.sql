-- From version 2 to 3. {alarm_words} and {entry_words} are the expressions in search.py.

ALTER TABLE alarms ADD COLUMN level_dbfs REAL;
ALTER TABLE alarms ADD COLUMN position TEXT; -- its train's fix, in JSON
ALTER TABLE alarms ADD COLUMN threshold REAL;
ALTER TABLE alarms ADD COLUMN noted_at REAL; -- when its note was written
ALTER TABLE alarms ADD COLUMN words TEXT NOT NULL DEFAULT ''; -- what a search looks through
UPDATE alarms SET words = {alarm_words}, noted_at = iif(note = '', NULL, coalesce(
    (SELECT max(at) FROM audit WHERE subject = alarms.id AND what = 'resolve'), received_at
));
CREATE INDEX alarms_by_train ON alarms (train, raised_at);
CREATE INDEX alarms_new ON alarms (incident) WHERE status = 'new' AND NOT shadow AND NOT muted;
CREATE INDEX alarms_noted ON alarms (noted_at) WHERE note != '';

ALTER TABLE clips ADD COLUMN problem TEXT; -- why its held copy could not be made, or its files deleted
ALTER TABLE clips ADD COLUMN erased_by TEXT; -- its name stays until its files are gone
ALTER TABLE clips ADD COLUMN erased_at REAL;
CREATE INDEX clips_to_erase ON clips (alarm) WHERE erased_by IS NOT NULL AND name IS NOT NULL;

-- What receivers have been told of each incident.
CREATE TABLE incidents (
    id TEXT PRIMARY KEY,
    published TEXT, -- the data of its last event
    due_at REAL, -- when to look for a change
    merged_into TEXT
);
CREATE INDEX incidents_due ON incidents (due_at) WHERE due_at IS NOT NULL;

CREATE TABLE calls (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL, -- of its event
    alarm TEXT NOT NULL,
    whom TEXT NOT NULL,
    receiver TEXT, -- none if there was nobody to call
    state TEXT NOT NULL,
    detail TEXT NOT NULL DEFAULT '',
    is_last_try INTEGER NOT NULL DEFAULT 0,
    made_at REAL NOT NULL,
    settled_at REAL
);
CREATE INDEX calls_by_alarm ON calls (alarm);
CREATE INDEX calls_by_id ON calls (id);
INSERT INTO calls (id, alarm, whom, receiver, state, made_at)
    SELECT id, subject, substr(type, length('hubbub.call.') + 1), receiver, 'waiting', made_at
    FROM (SELECT *, json_extract(CAST(body AS TEXT), '$.type') AS type FROM outbox) WHERE type LIKE 'hubbub.call.%';

CREATE TABLE links (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    sha256 TEXT NOT NULL UNIQUE,
    alarm TEXT NOT NULL,
    expires_at REAL NOT NULL
);
CREATE INDEX links_by_alarm ON links (alarm);

CREATE TABLE camera_states (
    number INTEGER PRIMARY KEY,
    camera TEXT NOT NULL,
    at REAL NOT NULL,
    state TEXT NOT NULL,
    detail TEXT NOT NULL
);
CREATE INDEX camera_states_by_camera ON camera_states (camera);
INSERT INTO camera_states SELECT NULL, id, state_at, state, detail FROM cameras WHERE state IS NOT NULL;

ALTER TABLE cameras ADD COLUMN failed_as TEXT; -- its state then, while receivers know it as failed

CREATE TABLE trains (
    id TEXT PRIMARY KEY,
    muted_at REAL NOT NULL DEFAULT 0,
    muted_until REAL NOT NULL DEFAULT 0,
    out_of_service_at REAL, -- when an operator marked it
    has_left INTEGER NOT NULL DEFAULT 0, -- it has been out of reach since then, so its next audio ends the mark
    told_state TEXT, -- what receivers know of it
    told_since_at REAL NOT NULL DEFAULT 0,
    told_muted_until REAL NOT NULL DEFAULT 0
);

CREATE TABLE outages (start_at REAL NOT NULL, end_at REAL NOT NULL, part TEXT NOT NULL);

-- Unbroken audio that was analysed in one way.
CREATE TABLE listened (
    camera TEXT NOT NULL,
    train TEXT,
    model_version TEXT NOT NULL,
    thresholds TEXT NOT NULL, -- JSON, for each kind that could be raised
    candidate_version TEXT,
    start_at REAL NOT NULL,
    end_at REAL NOT NULL
);
CREATE INDEX listened_by_camera ON listened (camera, end_at);
CREATE INDEX listened_by_start ON listened (start_at);
CREATE INDEX listened_by_end ON listened (end_at);

-- The live profile's near misses, and the alarms that a candidate would have raised.
CREATE TABLE peaks (
    is_candidate INTEGER NOT NULL,
    at REAL NOT NULL,
    camera TEXT NOT NULL,
    kind TEXT NOT NULL,
    train TEXT,
    score REAL NOT NULL,
    step INTEGER NOT NULL, -- the place of the highest of the report's thresholds that it reaches
    PRIMARY KEY (is_candidate, at, camera, kind)
) WITHOUT ROWID;

-- Single moments that the console must remember.
CREATE TABLE marks (name TEXT PRIMARY KEY, at REAL NOT NULL);
INSERT INTO marks VALUES ('incidents published since', strftime('%s') - 60);

-- One row. A period that is NULL keeps for ever, so an upgrade deletes nothing.
CREATE TABLE retention (alarms_days INTEGER, notes_days INTEGER, audit_days INTEGER);
INSERT INTO retention VALUES (NULL, NULL, NULL);

ALTER TABLE users ADD COLUMN language TEXT; -- none for the browser's
ALTER TABLE users ADD COLUMN reset_at REAL;
ALTER TABLE users ADD COLUMN sso_subject TEXT; -- the provider's issuer, and its id for this user. None for a local one
CREATE UNIQUE INDEX users_by_sso_subject ON users (sso_subject);
ALTER TABLE keys ADD COLUMN expires_at REAL; -- of a session through single sign-on, however much it is used

DROP TRIGGER audit_is_never_changed;
DROP TRIGGER audit_is_never_erased;
ALTER TABLE audit ADD COLUMN note_from INTEGER; -- where a user's own words begin in the detail, counted from 0
ALTER TABLE audit ADD COLUMN erased_by TEXT; -- who erased those words
ALTER TABLE audit ADD COLUMN erased_at REAL;
ALTER TABLE audit ADD COLUMN words TEXT NOT NULL DEFAULT '';
UPDATE audit SET words = {entry_words}, note_from = CASE
    WHEN what IN ('notify_crew', 'hold') AND detail != '' THEN 0
    WHEN what IN ('resolve', 'mute') AND instr(detail, ': ') THEN instr(detail, ': ') + 1
END;
CREATE INDEX audit_by_actor ON audit (actor COLLATE NOCASE);
CREATE INDEX audit_by_action ON audit (what);
CREATE INDEX audit_by_time ON audit (at);
CREATE INDEX audit_noted ON audit (at) WHERE note_from IS NOT NULL;
CREATE TRIGGER audit_facts_never_change BEFORE UPDATE OF number, at, actor, origin, what, subject ON audit
    BEGIN SELECT RAISE(ABORT, 'append only'); END;
CREATE TRIGGER audit_loses_only_notes BEFORE UPDATE OF detail, note_from, erased_by, erased_at ON audit
    WHEN OLD.note_from IS NULL OR NEW.erased_by IS NULL OR NEW.detail != substr(OLD.detail, 1, max(OLD.note_from - 2, 0))
    BEGIN SELECT RAISE(ABORT, 'append only'); END;
CREATE TRIGGER audit_outlasts_its_period BEFORE DELETE ON audit
    WHEN coalesce(OLD.at > strftime('%s') + 1 - 86400 * (SELECT audit_days FROM retention), 1)
    BEGIN SELECT RAISE(ABORT, 'append only'); END;
