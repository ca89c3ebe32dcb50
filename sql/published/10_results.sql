-- From the store: the audit tables, in the attached database `published`. They hold no ids, features or rows.
CREATE TABLE published.windows AS FROM shown(windows) ORDER BY monitor, window_start, 2;

CREATE TABLE published.amount_scales AS FROM amount_scales;

CREATE TABLE published.suite_results AS FROM suite_results;

CREATE TABLE published.returning_people AS FROM shown(returning_people);

CREATE TABLE published.expectation_results AS FROM expectation_results ORDER BY monitor, window_start, number;
