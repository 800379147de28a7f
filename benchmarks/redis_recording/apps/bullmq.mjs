// Enqueues the jobs that it reads, and as a worker logs each attempt. See benchmarks/redis_recording/systems.py.
import { appendFileSync } from "node:fs";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";

const { FlowProducer, Queue, Worker } = createRequire(import.meta.url)("bullmq");
const connection = { url: process.env.REDIS_URL };

async function work({ data, name, id, attemptsMade }) {
  if (!data.label) return;
  const start = Date.now() / 1000;
  const ok = attemptsMade >= (data.fails ?? 0);
  await setTimeout(1000 * (data.seconds ?? 0));
  const attempt = { label: data.label, name, id, start, end: Date.now() / 1000, ok };
  appendFileSync("attempts.jsonl", `${JSON.stringify(attempt)}\n`);
  if (!ok) throw new Error("secret error");
  return "secret result";
}

const flow = (job) => ({
  name: job.name,
  queueName: job.queue ?? "default",
  data: job,
  opts: { ...job.options, delay: 1000 * (job.delay ?? 0) },
  children: job.after?.map(flow),
});

if (process.argv[2]) {
  new Worker(process.argv[2], work, { connection, ...JSON.parse(process.argv[3]) });
} else {
  const flows = new FlowProducer({ connection });
  const queues = {};
  for await (const line of createInterface({ input: process.stdin })) {
    for (const job of JSON.parse(line)) {
      const { name, queueName, data, opts } = flow(job);
      const queue = (queues[queueName] ??= new Queue(queueName, { connection }));
      if (job.after) await flows.add(flow(job));
      else if (!job.copies) await queue.add(name, data, opts);
      for (let sent = 0; sent < (job.copies ?? 0); sent += 100) await queue.addBulk(Array(100).fill({ name, data: {}, opts }));
    }
    console.log();
  }
}
