-- From the keys in `tried` that are not in `matched`: how many match a prediction's loosely.
WITH unmatched AS (SELECT {loose} AS loose FROM tried ANTI JOIN matched USING ({key}))
SELECT count(DISTINCT loose) FROM (SELECT {loose} AS loose FROM {predictions}) AS logged SEMI JOIN unmatched USING (loose)
