jobmanager.rpc.address: flink-jobmanager
jobmanager.memory.process.size: 2g
blob.server.port: 6124

# One slot, one Python process and one model a pod: scale by replicas.
taskmanager.numberOfTaskSlots: 1
# Only small work orders pass through Flink. The text and the shards go through storage.
taskmanager.memory.process.size: 2g
taskmanager.memory.managed.fraction: 0.1

# A restart keeps the finished shards. Five failures with less than ten minutes between them end the job.
restart-strategy.type: exponential-delay
restart-strategy.exponential-delay.initial-backoff: 5 s
restart-strategy.exponential-delay.backoff-multiplier: 2.0
restart-strategy.exponential-delay.max-backoff: 2 min
restart-strategy.exponential-delay.attempts-before-reset-backoff: 5
restart-strategy.exponential-delay.reset-backoff-threshold: 10 min
heartbeat.interval: 5 s
heartbeat.timeout: 30 s

env.log.dir: /tmp
env.java.opts.all: >-
  --add-exports=java.base/sun.net.util=ALL-UNNAMED
  --add-opens=java.base/java.io=ALL-UNNAMED
  --add-opens=java.base/java.lang=ALL-UNNAMED
  --add-opens=java.base/java.net=ALL-UNNAMED
  --add-opens=java.base/java.nio=ALL-UNNAMED
  --add-opens=java.base/java.util=ALL-UNNAMED
  --add-opens=java.base/java.util.concurrent=ALL-UNNAMED
  --add-opens=java.base/java.util.concurrent.atomic=ALL-UNNAMED
  --add-opens=java.base/sun.nio.ch=ALL-UNNAMED
