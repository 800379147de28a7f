import { appendFileSync } from "node:fs";
import { createRequire } from "node:module";

const { Queue, Worker } = createRequire(import.meta.url)("bullmq");
const { jobOptions, workerOptions } = await import(`${process.cwd()}/queue-policy.mjs`);
const connection = { url: process.env.REDIS_URL };

async function fail(job) {
  appendFileSync("attempts", `${job.name} ${Date.now() / 1000} ${job.opts.keepLogs}\n`);
  throw new Error("down");
}

if (process.argv[2] === "send") {
  const queue = new Queue("shop", { connection });
  for (const [name, attempts] of [["Charge", 1], ["Mail", 2]]) {
    await queue.add(name, {}, jobOptions(name, { attempts, backoff: { type: "own" }, keepLogs: 3 }));
  }
  process.exit();
}
new Worker("shop", fail, workerOptions("shop", { connection, settings: { backoffStrategy: () => 1000 } }));
