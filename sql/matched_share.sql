-- From a sample and another table: the share of the sample's rows whose key is in that table.
WITH tried AS (SELECT {key} AS k FROM {sample}),
found AS (SELECT DISTINCT k FROM (SELECT {other_key} AS k FROM {other}) SEMI JOIN tried USING (k))
SELECT count(found.k) / greatest(count(*), 1) FROM tried LEFT JOIN found ON tried.k = found.k
