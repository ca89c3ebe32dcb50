-- From the store: where the results came from, and what was left out of them. No cell's value is published.
CREATE TABLE published.runs AS FROM runs ORDER BY monitor, run_id;

-- A name may hold an id, so one that no run has searched for ids yet is not shown.
CREATE TABLE published.input_files AS
SELECT
    monitor, file_id, source, coalesce(nullif(shown_path, ''), 'file ' || file_id) AS path, status, run_id, read_at,
    size, nullif(sha256, '') AS sha256, n_rows
FROM input_files ORDER BY monitor, file_id;

CREATE TABLE published.provenance AS FROM shown(provenance);

CREATE TABLE published.quarantine AS
SELECT monitor, source, path AS file, row_number, reason, window_start, file_id
FROM quarantine JOIN published.input_files USING (monitor, file_id) ORDER BY monitor, source, file, row_number;

CREATE TABLE published.join_coverage AS
SELECT *, n_matched / n_rows AS coverage FROM shown(join_coverage);

CREATE TABLE published.joins AS
SELECT monitor, source, joined_by, n_source_rows, n_predictions, n_matched, problem
FROM joins LEFT JOIN (
    SELECT monitor, source, sum(n_rows)::BIGINT AS n_predictions, sum(n_matched)::BIGINT AS n_matched
    FROM join_coverage GROUP BY ALL
) USING (monitor, source);

CREATE TABLE published.erasures AS FROM erasures;

CREATE TABLE published.row_counts AS FROM row_counts;

CREATE TABLE published.unknown_groups AS FROM unknown_groups;
