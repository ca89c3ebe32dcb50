-- From the store: what each window's performance estimates were learned from.
CREATE TABLE published.performance_windows AS
SELECT * EXCLUDE (basis) FROM shown(performance_windows) ORDER BY monitor, window_start, 2;
