-- Views and macros for auditors, in the published database. They use only SQL that DuckDB 1.0 can run.
CREATE MACRO group_name(attributes, group_values) AS coalesce(nullif(array_to_string([
    attributes[k] || '=' || coalesce(group_values[k], '(missing)') FOR k IN range(1, len(attributes) + 1)
], ', '), ''), 'everyone');

-- The order is that of `worst_first` in fairmon/auditing/verdicts/ranking.py. An infinite ratio is stored as NULL.
CREATE VIEW worst_groups AS
SELECT
    monitor, model_version, window_start, check_name, group_name(attributes, group_values) AS group_name,
    observed, ci_low, ci_high, tolerance, status, n, attributes, group_values, segment, class_name, estimated
FROM (
    SELECT
        *,
        list_contains({ratio_checks}, check_name) AND tolerance <= 1 AS fails_under,
        coalesce(observed, CASE WHEN ci_low > 0 THEN CAST('inf' AS DOUBLE) END) AS figure,
        coalesce(ci_high, CASE WHEN ci_low IS NOT NULL THEN CAST('inf' AS DOUBLE) END) AS upper_limit,
        CASE WHEN fails_under THEN tolerance - figure ELSE figure - tolerance END AS excess
    FROM check_results
)
WHERE figure IS NOT NULL
QUALIFY row_number() OVER (
    PARTITION BY monitor, model_version, window_start, check_name, segment, class_name
    ORDER BY
        CASE WHEN status = 'fail' THEN 0 WHEN status = 'inconclusive' AND excess > 0 THEN 1 ELSE 2 END,
        CASE len(attributes) WHEN 1 THEN 0 WHEN 0 THEN 1 ELSE len(attributes) END,
        CASE WHEN fails_under THEN tolerance - upper_limit ELSE ci_low - tolerance END DESC NULLS LAST,
        CASE WHEN isfinite(figure) THEN excess / nullif(greatest(upper_limit - figure, figure - ci_low), 0) END DESC NULLS LAST,
        n DESC, attributes, group_values
) = 1;

-- "Now" is the latest window in which a check could be judged: for checks that need labels, the latest mature one.
CREATE VIEW failing_now AS
WITH judged AS (
    SELECT results.* FROM check_results AS results JOIN windows
        ON results.monitor = windows.monitor AND results.window_start = windows.window_start
        AND results.model_version IS NOT DISTINCT FROM windows.model_version
    WHERE mature OR list_contains({checks_without_labels}, check_name) OR status = 'fail'
    QUALIFY results.window_start >= coalesce(
        max(results.window_start) FILTER (WHERE NOT provisional) OVER (PARTITION BY results.monitor, check_name, class_name),
        results.window_start
    )
)
SELECT
    monitor, model_version, window_start, check_name, group_name(attributes, group_values) AS group_name,
    observed, ci_low, ci_high, tolerance, n, reason, attributes, group_values, segment, class_name, estimated
FROM judged WHERE status = 'fail';

CREATE MACRO group_history(of_monitor, of_group, of_segment := NULL) AS TABLE
SELECT model_version, window_start, metric, value, ci_low, ci_high, n, class_name, estimated
FROM group_metrics
WHERE monitor = of_monitor AND lower(segment) IS NOT DISTINCT FROM lower(of_segment) AND NOT starts_with(metric, 'estimated_')
    AND list_sort(string_split(lower(group_name(attributes, group_values)), ', ')) = list_sort(string_split(lower(of_group), ', '))
ORDER BY class_name, metric, window_start, model_version;

-- Each performance estimate, beside the real figure once the group's labels are complete.
CREATE VIEW performance_errors AS
SELECT
    early.monitor, early.model_version, early.window_start, group_name(early.attributes, early.group_values) AS group_name,
    early.metric[11:] AS metric, early.value AS estimate, early.ci_low, early.ci_high, early.n,
    late.value AS actual, late.n AS n_actual, early.value - late.value AS error,
    late.value BETWEEN early.ci_low AND early.ci_high AS covered,
    early.attributes, early.group_values, early.segment, early.segment_columns, early.segment_values
FROM group_metrics AS early
LEFT JOIN (
    SELECT figures.* FROM group_metrics AS figures JOIN group_totals AS totals
        ON figures.monitor = totals.monitor AND figures.window_start = totals.window_start
        AND figures.model_version IS NOT DISTINCT FROM totals.model_version
        AND figures.segment IS NOT DISTINCT FROM totals.segment
        AND figures.attributes = totals.attributes AND figures.group_values IS NOT DISTINCT FROM totals.group_values
    WHERE totals.mature AND totals.n_people >= {fewest_people} AND figures.metric IN ({estimable})
) AS late
    ON early.monitor = late.monitor AND early.window_start = late.window_start AND early.metric[11:] = late.metric
    AND early.model_version IS NOT DISTINCT FROM late.model_version AND early.segment IS NOT DISTINCT FROM late.segment
    AND early.attributes = late.attributes AND early.group_values IS NOT DISTINCT FROM late.group_values
WHERE starts_with(early.metric, 'estimated_');

CREATE VIEW performance_track_record AS
SELECT
    monitor, model_version, metric, count(*) AS n_estimates, avg(error) AS mean_error,
    avg(abs(error)) AS mean_absolute_error, avg(CAST(covered AS INTEGER)) AS coverage
FROM performance_errors WHERE error IS NOT NULL
GROUP BY monitor, model_version, metric
ORDER BY monitor, model_version, metric;

-- The steps of roll_up are macros of their own, since DuckDB 1.4 cannot read a WITH clause in a macro that 2.0 wrote.
-- Label metrics use only the windows in which a group's labels are complete: those where m is 1.
CREATE MACRO totals_between(of_monitor, first_day, last_day) AS TABLE
SELECT *, CASE WHEN mature THEN 1 ELSE 0 END AS m FROM group_totals
WHERE monitor = of_monitor AND CAST(window_start AS DATE) BETWEEN CAST(first_day AS DATE) AND CAST(last_day AS DATE);

CREATE MACRO residual_spans(of_monitor, first_day, last_day) AS TABLE
SELECT model_version, segment, attributes, group_values, greatest(max(path), 0) - least(min(path), 0) AS span, class_name
FROM (
    SELECT
        model_version, segment, class_name, attributes, group_values,
        sum(sum(m * (positive - score))) OVER (
            PARTITION BY model_version, segment, class_name, attributes, group_values ORDER BY bin
        ) AS path
    FROM (
        SELECT
            model_version, segment, class_name, attributes, group_values, m,
            unnest(bin_positive) AS positive, unnest(bin_score) AS score, unnest(range(len(bin_score))) AS bin
        FROM totals_between(of_monitor, first_day, last_day)
    )
    GROUP BY model_version, segment, class_name, attributes, group_values, bin
)
GROUP BY model_version, segment, class_name, attributes, group_values;

CREATE MACRO summed_totals(of_monitor, first_day, last_day) AS TABLE
SELECT
    model_version, segment, attributes, group_values, min(window_start) AS first_window, max(window_start) AS last_window,
    sum(list_sum(coalesce(expected_rows, state_rows))) AS n_rows,
    sum(m * list_sum(coalesce(expected_rows, state_rows)[1:4])) AS n_labelled,
    sum(state_weight[2] + state_weight[4] + state_weight[6]) AS ones,
    sum(state_weight[1] + state_weight[3] + state_weight[5]) AS zeros,
    sum(m * state_weight[1]) AS tn, sum(m * state_weight[2]) AS fp,
    sum(m * state_weight[3]) AS fn, sum(m * state_weight[4]) AS tp, tn + fp + fn + tp AS labelled,
    sum(score_sums[1]) AS scores, sum(m * brier_sums[1]) AS brier, sum(m * log_loss_sums[1]) AS log_loss,
    sqrt(8 / pi() * sum(m * forecast_variance)) AS noise,
    coalesce(sum(m * (treated_sums[3] + treated_sums[4])), 0) AS treated,
    bool_or(estimated) AS estimated, sum(estimate_sums[1]) AS unseen_rows, sum(list_sum(state_squares)) AS squares,
    sum(m * state_squares[1]) AS tn2, sum(m * state_squares[2]) AS fp2,
    sum(m * state_squares[3]) AS fn2, sum(m * state_squares[4]) AS tp2, tn2 + fp2 + fn2 + tp2 AS labelled2,
    sum(m * amount_labels[2]) AS labels, sum(m * amount_residuals[2]) AS residuals,
    sum(m * amount_errors[2]) AS errors, sum(m * amount_errors[3]) AS squared_errors, class_name
FROM totals_between(of_monitor, first_day, last_day)
GROUP BY model_version, segment, class_name, attributes, group_values;

-- What no window could define, such as error rates under selective labels, stays undefined. So do error rates
-- over treated rows, which plain sums would bias, and an estimated group's figures if it is not told from the others.
CREATE MACRO roll_up(of_monitor, first_day, last_day) AS TABLE
SELECT
    model_version, group_name(attributes, group_values) AS group_name, metric,
    CASE
        WHEN treated > 0 AND metric IN ('tpr', 'fpr', 'fnr', 'ppv', 'fdr', 'accuracy') THEN NULL
        WHEN estimated AND (unseen_rows > {most_unseen} * n_rows OR bottom <= sqrt({fewest_effective} * bottom2)) THEN NULL
        WHEN estimated AND metric NOT IN ('mean_score', 'log_loss', 'brier', 'binned_ecce', 'ecce_noise') AND metric IN (
            SELECT known.metric FROM group_metrics AS known WHERE monitor = of_monitor AND known.value IS NOT NULL
        ) THEN least(greatest(top / bottom, 0), 1)
        WHEN replace(metric, 'binned_', '') IN (
            SELECT known.metric FROM group_metrics AS known
            WHERE monitor = of_monitor AND known.value IS NOT NULL AND known.class_name IS NOT DISTINCT FROM pooled.class_name
        ) THEN top / nullif(bottom, 0)
    END AS value,
    CAST(n_rows AS BIGINT) AS n_rows, CAST(n_labelled AS BIGINT) AS n_labelled, first_window, last_window,
    attributes, group_values, segment, class_name, estimated
FROM (
    SELECT
        sums.*,
        unnest([
            'selection_rate', 'mean_score', 'base_rate', 'tpr', 'fpr', 'fnr', 'ppv', 'fdr', 'npv',
            'accuracy', 'brier', 'log_loss', 'binned_ecce', 'ecce_noise', 'mean_label', 'bias', 'mae', 'rmse'
        ]) AS metric,
        unnest([
            ones, scores, tp + fn, tp, fp, fn, tp, fp, tn, tp + tn, brier, log_loss, span, noise,
            labels + labelled * origin, -residuals, errors, sqrt(squared_errors * labelled)
        ]) AS top,
        unnest([
            ones + zeros, ones + zeros, labelled, tp + fn, fp + tn, tp + fn, tp + fp, tp + fp, tn + fn,
            labelled, labelled, labelled, labelled, labelled, labelled, labelled, labelled, labelled
        ]) AS bottom,
        unnest([
            squares, squares, labelled2, tp2 + fn2, fp2 + tn2, tp2 + fn2, tp2 + fp2, tp2 + fp2, tn2 + fn2,
            labelled2, labelled2, labelled2, labelled2, labelled2, labelled2, labelled2, labelled2, labelled2
        ]) AS bottom2
    FROM summed_totals(of_monitor, first_day, last_day) AS sums
    JOIN residual_spans(of_monitor, first_day, last_day) AS spans
        ON sums.model_version IS NOT DISTINCT FROM spans.model_version AND sums.segment IS NOT DISTINCT FROM spans.segment
        AND sums.class_name IS NOT DISTINCT FROM spans.class_name
        AND sums.attributes = spans.attributes AND sums.group_values IS NOT DISTINCT FROM spans.group_values
    LEFT JOIN amount_scales ON amount_scales.monitor = of_monitor
) AS pooled
WHERE metric NOT IN ('mean_label', 'bias', 'mae', 'rmse') OR labels IS NOT NULL
ORDER BY model_version, class_name, segment NULLS FIRST, len(attributes), attributes, group_values, metric;

CREATE MACRO compare_versions(of_monitor, before, after, first_day := '1970-01-01', last_day := '2200-01-01') AS TABLE
SELECT
    group_name, metric,
    max(value) FILTER (WHERE model_version = before) AS value_before,
    max(value) FILTER (WHERE model_version = after) AS value_after,
    value_after - value_before AS change,
    max(n_rows) FILTER (WHERE model_version = before) AS n_before,
    max(n_rows) FILTER (WHERE model_version = after) AS n_after,
    attributes, group_values, segment, class_name, estimated
FROM roll_up(of_monitor, first_day, last_day)
WHERE model_version IN (before, after)
GROUP BY group_name, metric, attributes, group_values, segment, class_name, estimated
ORDER BY class_name, segment NULLS FIRST, len(attributes), attributes, group_values, metric;
