-- Replace the rows of the files in `read_paths` by those in `staged`, and list the windows that this touches.
CREATE OR REPLACE TEMP TABLE changed AS
SELECT id, model_version, window_start FROM {log} WHERE path IN (FROM read_paths)
UNION ALL
SELECT id, model_version, window_start FROM staged;

DELETE FROM {log} WHERE path IN (FROM read_paths);
INSERT INTO {log} BY NAME FROM staged;

-- Among rows with one id and model version, the last file path wins, then the last row.
CREATE OR REPLACE TEMP TABLE rivals AS
WITH contested AS (
    SELECT id FROM {log} WHERE id IN (SELECT id FROM changed)
    GROUP BY id HAVING count(*) > 1 OR bool_or(superseded)
)
SELECT
    id, path, row_number, model_version, window_start,
    row_number() OVER (PARTITION BY id, model_version ORDER BY path DESC, row_number DESC) > 1 AS loses
FROM {log} WHERE id IN (FROM contested);

UPDATE {log} AS log SET superseded = loses FROM rivals
WHERE log.id = rivals.id AND log.path = rivals.path AND log.row_number = rivals.row_number AND superseded <> loses;

SELECT model_version, window_start FROM changed UNION SELECT model_version, window_start FROM rivals
