# What `python -m flows.deploy` creates; run it again after an edit. It fills in the two variables: this workspace's
# folder, and that folder's name. Times are in UTC unless a schedule has a `timezone`.

definitions:
  env: &env
    PREFECT_FLOWS_HEARTBEAT_FREQUENCY: "30"  # a run with the tag `medts` is marked as crashed after 150 s with none
    # No telemetry, however the worker was started.
    DO_NOT_TRACK: "1"
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"
    PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS: "false"
  beside_the_workspace: &beside_the_workspace
    name: cpu
    job_variables:
      working_dir: "{{ $MEDTS_WORKSPACE }}"
      env: *env
  one_at_a_time: &one_at_a_time
    limit: 1
    collision_strategy: CANCEL_NEW

# Run where the files are. With no step here, Prefect would copy the whole workspace for each run.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: .

deployments:
  - name: "{{ $MEDTS_WORKSPACE_NAME }}"
    entrypoint: flows/nightly.py:nightly
    parameters:
      remote: false  # true sends training to the `gpu` pool
    schedules:
      - cron: "0 2 * * *"
    concurrency_limit: *one_at_a_time
    work_pool: *beside_the_workspace
    tags: [medts]

  - name: "{{ $MEDTS_WORKSPACE_NAME }}"
    entrypoint: flows/weekly.py:weekly
    schedules:
      - cron: "0 12 * * 0"
    concurrency_limit: *one_at_a_time
    work_pool: *beside_the_workspace
    tags: [medts]

  - name: gpu
    entrypoint: flows/train.py:train
    work_pool:
      name: gpu
      job_variables:
        working_dir: .  # the clone in which the worker was started
        env: *env
    tags: [medts]
