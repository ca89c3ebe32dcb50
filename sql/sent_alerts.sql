-- From the published tables: one row for each alert that was to be sent, oldest first, and how that went.
SELECT
    date_trunc('second', created_at) AS created_at,
    alert_id,
    title,
    coalesce(
        string_agg(receiver || ': ' || status, ', ' ORDER BY receiver) FILTER (status != 'delivered'),
        any_value(status),
        'no URL'
    ) AS delivery
FROM alerts LEFT JOIN deliveries USING (monitor, alert_id)
WHERE list_contains({monitors}, monitor) AND summary_id IS NULL
GROUP BY monitor, number, alerts.created_at, alert_id, title
ORDER BY alerts.created_at, monitor, number
