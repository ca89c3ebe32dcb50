-- A number as a time. Real times in each unit fall in ranges that do not overlap.
CASE
    WHEN {number} BETWEEN 1900 AND 2200 THEN try_strptime({number}::BIGINT::VARCHAR, '%Y')
    WHEN {number} BETWEEN 2e4 AND 1e5 THEN TIMESTAMP '1899-12-30' + to_seconds(round({number} * 86400)) -- Excel
    WHEN {number} BETWEEN 190001 AND 220012 THEN try_strptime({number}::BIGINT::VARCHAR, '%Y%m')
    WHEN {number} BETWEEN 19000101 AND 22001231 THEN try_strptime({number}::BIGINT::VARCHAR, '%Y%m%d')
    WHEN {number} BETWEEN 1e8 AND 1e11 THEN make_timestamp(({number} * 1e6)::BIGINT)
    WHEN {number} BETWEEN 1e11 AND 1e14 THEN make_timestamp(({number} * 1e3)::BIGINT)
    WHEN {number} BETWEEN 1e14 AND 1e17 THEN make_timestamp({number}::BIGINT)
    WHEN {number} BETWEEN 1e17 AND 1e19 THEN make_timestamp(({number} / 1e3)::BIGINT)
END
