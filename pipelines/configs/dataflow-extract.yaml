# Extracts the text on Dataflow's CPUs, so that no GPU waits for it. Then run the same command with dataflow.yaml.
extract_only: true
beam:
  runner: DataflowRunner
  sdk_location: container
  machine_type: n2-standard-8
  # A process for each core, and extraction never lets go of Python's lock for long.
  number_of_worker_harness_threads: 1
  disk_size_gb: 80
  autoscaling_algorithm: THROUGHPUT_BASED
  num_workers: 4
  max_num_workers: 32
