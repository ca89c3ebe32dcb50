# Two deployments of one monitor, for a work pool whose jobs have fairmon installed.
# /data is a lasting volume that holds fairmon.toml and its store. Mount it in the pool's job template.
name: fairmon
pull: []                                # the flows come from the installed package

deployments:
  - name: loans
    entrypoint: fairmon.flows.audit.audit_flow
    parameters:
      config: /data/fairmon.toml
      monitor: loans
      retrain_deployment: fairmon-retraining/loans    # leave out to retrain within the audit's run
    schedules:
      - cron: "0 6 * * *"
        timezone: UTC
    concurrency_limit:
      limit: 1
      collision_strategy: CANCEL_NEW    # the next run reads whatever this one would have
    work_pool: &pool
      name: fairmon
      job_variables:
        env:
          DO_NOT_TRACK: "1"             # the worker imports Prefect before fairmon can turn its telemetry off

  - name: loans
    entrypoint: fairmon.flows.audit.retraining_flow
    parameters:
      config: /data/fairmon.toml
      monitor: loans
    concurrency_limit:
      limit: 1
      collision_strategy: CANCEL_NEW
    work_pool: *pool
