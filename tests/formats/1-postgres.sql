-- The empty ledger that release 0.1.0 creates on Postgres, as pg_dump gives it.
CREATE SCHEMA langgraph_memory;
CREATE TABLE langgraph_memory.answers (
    id bigint NOT NULL,
    space_id bigint NOT NULL,
    key text NOT NULL,
    entry text NOT NULL,
    vector bytea NOT NULL,
    expires_at bigint NOT NULL
);
CREATE SEQUENCE langgraph_memory.answers_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE langgraph_memory.answers_id_seq OWNED BY langgraph_memory.answers.id;
CREATE TABLE langgraph_memory.audit (
    id bigint NOT NULL,
    at bigint NOT NULL,
    actor text NOT NULL,
    action text NOT NULL,
    scope text NOT NULL COLLATE pg_catalog."C",
    record_id text,
    count integer NOT NULL
);
CREATE SEQUENCE langgraph_memory.audit_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE langgraph_memory.audit_id_seq OWNED BY langgraph_memory.audit.id;
CREATE TABLE langgraph_memory.jobs (
    id bigint NOT NULL,
    kind text NOT NULL,
    space_id bigint NOT NULL,
    key text NOT NULL,
    generation bigint NOT NULL,
    since bigint NOT NULL,
    due_at bigint NOT NULL,
    holder text,
    leased_until bigint NOT NULL,
    attempts integer NOT NULL,
    error text,
    parked boolean NOT NULL
);
CREATE SEQUENCE langgraph_memory.jobs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE langgraph_memory.jobs_id_seq OWNED BY langgraph_memory.jobs.id;
CREATE TABLE langgraph_memory.ledger_format (
    version_num character varying(32) NOT NULL
);
CREATE TABLE langgraph_memory.meta (
    key text NOT NULL,
    value text NOT NULL
);
CREATE TABLE langgraph_memory.passages (
    id bigint NOT NULL,
    record_pk bigint NOT NULL,
    space_id bigint NOT NULL,
    stage integer NOT NULL,
    start integer NOT NULL,
    stop integer NOT NULL,
    terms bytea NOT NULL,
    vector bytea
);
CREATE SEQUENCE langgraph_memory.passages_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE langgraph_memory.passages_id_seq OWNED BY langgraph_memory.passages.id;
CREATE TABLE langgraph_memory.postings (
    space_id bigint NOT NULL,
    term integer NOT NULL,
    segment bigint NOT NULL,
    data bytea NOT NULL
);
CREATE TABLE langgraph_memory.readers (
    space_id bigint NOT NULL,
    reader_id bigint NOT NULL
);
CREATE TABLE langgraph_memory.records (
    pk bigint NOT NULL,
    space_id bigint NOT NULL,
    version bigint NOT NULL,
    namespace text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL,
    id text NOT NULL,
    revision integer NOT NULL,
    state text NOT NULL,
    kind text,
    layer text NOT NULL,
    form text NOT NULL,
    text text NOT NULL,
    metadata text NOT NULL,
    value text,
    sources text NOT NULL,
    thread_id text,
    seq integer,
    role text,
    name text,
    author text,
    origin text COLLATE pg_catalog."C",
    traits integer NOT NULL,
    created_at bigint NOT NULL,
    updated_at bigint NOT NULL,
    valid_from bigint NOT NULL,
    valid_to bigint,
    ttl bigint,
    expires_at bigint,
    cause text NOT NULL,
    ended_at bigint,
    end_cause text,
    pending integer
);
CREATE SEQUENCE langgraph_memory.records_pk_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE langgraph_memory.records_pk_seq OWNED BY langgraph_memory.records.pk;
CREATE TABLE langgraph_memory.spaces (
    id bigint NOT NULL,
    path text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL,
    reset bigint NOT NULL,
    retracted bigint NOT NULL,
    size bigint NOT NULL,
    sealed bigint NOT NULL,
    unsealed bigint NOT NULL,
    dedicated boolean NOT NULL
);
CREATE SEQUENCE langgraph_memory.spaces_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE langgraph_memory.spaces_id_seq OWNED BY langgraph_memory.spaces.id;
CREATE TABLE langgraph_memory.threads (
    id text NOT NULL,
    owner text NOT NULL COLLATE pg_catalog."C",
    layer text NOT NULL,
    notes text NOT NULL,
    used_at bigint NOT NULL,
    erased boolean NOT NULL
);
ALTER TABLE ONLY langgraph_memory.answers ALTER COLUMN id SET DEFAULT nextval('langgraph_memory.answers_id_seq'::regclass);
ALTER TABLE ONLY langgraph_memory.audit ALTER COLUMN id SET DEFAULT nextval('langgraph_memory.audit_id_seq'::regclass);
ALTER TABLE ONLY langgraph_memory.jobs ALTER COLUMN id SET DEFAULT nextval('langgraph_memory.jobs_id_seq'::regclass);
ALTER TABLE ONLY langgraph_memory.passages ALTER COLUMN id SET DEFAULT nextval('langgraph_memory.passages_id_seq'::regclass);
ALTER TABLE ONLY langgraph_memory.records ALTER COLUMN pk SET DEFAULT nextval('langgraph_memory.records_pk_seq'::regclass);
ALTER TABLE ONLY langgraph_memory.spaces ALTER COLUMN id SET DEFAULT nextval('langgraph_memory.spaces_id_seq'::regclass);
INSERT INTO langgraph_memory.ledger_format VALUES ('1');
ALTER TABLE ONLY langgraph_memory.answers
    ADD CONSTRAINT answers_pkey PRIMARY KEY (id);
ALTER TABLE ONLY langgraph_memory.audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY (id);
ALTER TABLE ONLY langgraph_memory.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY langgraph_memory.ledger_format
    ADD CONSTRAINT ledger_format_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY langgraph_memory.meta
    ADD CONSTRAINT meta_pkey PRIMARY KEY (key);
ALTER TABLE ONLY langgraph_memory.passages
    ADD CONSTRAINT passages_pkey PRIMARY KEY (id);
ALTER TABLE ONLY langgraph_memory.postings
    ADD CONSTRAINT postings_pkey PRIMARY KEY (space_id, term, segment);
ALTER TABLE ONLY langgraph_memory.readers
    ADD CONSTRAINT readers_pkey PRIMARY KEY (space_id, reader_id);
ALTER TABLE ONLY langgraph_memory.records
    ADD CONSTRAINT records_pkey PRIMARY KEY (pk);
ALTER TABLE ONLY langgraph_memory.spaces
    ADD CONSTRAINT spaces_path_key UNIQUE (path);
ALTER TABLE ONLY langgraph_memory.spaces
    ADD CONSTRAINT spaces_pkey PRIMARY KEY (id);
ALTER TABLE ONLY langgraph_memory.threads
    ADD CONSTRAINT threads_pkey PRIMARY KEY (id);
CREATE INDEX answers_by_expiry ON langgraph_memory.answers USING btree (expires_at);
CREATE INDEX answers_by_key ON langgraph_memory.answers USING btree (space_id, key);
CREATE INDEX ix_audit_scope ON langgraph_memory.audit USING btree (scope);
CREATE INDEX ix_readers_reader_id ON langgraph_memory.readers USING btree (reader_id);
CREATE INDEX ix_threads_erased ON langgraph_memory.threads USING btree (erased);
CREATE INDEX ix_threads_owner ON langgraph_memory.threads USING btree (owner);
CREATE INDEX jobs_by_due ON langgraph_memory.jobs USING btree (kind, due_at);
CREATE INDEX jobs_by_holder ON langgraph_memory.jobs USING btree (holder) WHERE (holder IS NOT NULL);
CREATE UNIQUE INDEX jobs_by_subject ON langgraph_memory.jobs USING btree (space_id, kind, key);
CREATE INDEX passages_by_record ON langgraph_memory.passages USING btree (record_pk);
CREATE INDEX passages_by_space ON langgraph_memory.passages USING btree (space_id, id);
CREATE INDEX passages_by_stage ON langgraph_memory.passages USING btree (space_id, stage, id);
CREATE INDEX records_by_age ON langgraph_memory.records USING btree (space_id, created_at);
CREATE INDEX records_by_end ON langgraph_memory.records USING btree (space_id, ended_at) WHERE (ended_at IS NOT NULL);
CREATE INDEX records_by_expiry ON langgraph_memory.records USING btree (expires_at) WHERE (expires_at IS NOT NULL);
CREATE UNIQUE INDEX records_by_id ON langgraph_memory.records USING btree (space_id, id, revision);
CREATE INDEX records_by_key ON langgraph_memory.records USING btree (namespace, key);
CREATE INDEX records_by_origin ON langgraph_memory.records USING btree (origin) WHERE (origin IS NOT NULL);
CREATE INDEX records_by_pending ON langgraph_memory.records USING btree (space_id, pending) WHERE (pending IS NOT NULL);
CREATE INDEX records_by_thread ON langgraph_memory.records USING btree (space_id, thread_id, seq) WHERE (thread_id IS NOT NULL);
CREATE INDEX records_by_traits ON langgraph_memory.records USING btree (space_id, form, traits);
CREATE INDEX records_by_version ON langgraph_memory.records USING btree (space_id, version);
