// A podcast studio on BullMQ. A worker serves one queue: node studio.mjs work QUEUE
import { existsSync } from "node:fs";
import { call, isWorker, produce, require, setup, waitForTurn } from "../harness.mjs";

const { Queue, Worker } = require("bullmq");
const connection = { url: setup.broker };
const unchanged = (_name, own) => own;
const { jobOptions = unchanged, workerOptions = unchanged } = existsSync("queue-policy.mjs")
  ? await import(`${process.cwd()}/queue-policy.mjs`)
  : {};

const CONCURRENCY = { feeds: 2, audio: 3 };
const JOBS = {
  publish: ["feeds", { attempts: 4, backoff: { type: "exponential", delay: 1000 } }],
  announce: ["feeds", { priority: 5 }],
  artwork: ["feeds", { attempts: 3, backoff: { type: "fixed", delay: 2000, jitter: 0.5 } }],
  encode: ["audio", { attempts: 2 }],
  transcribe: ["audio", {}],
};
const queues = Object.fromEntries(Object.keys(CONCURRENCY).map((name) => [name, new Queue(name, { connection })]));

function add(name, number) {
  const [queue, own] = JOBS[name];
  return queues[queue].add(name, { number }, jobOptions(name, { ...own, removeOnComplete: 100 }));
}

async function perform({ name, data: { number } }) {
  await call(`${name}:${number}`);
  if (name === "publish") await add("announce", number);
}

if (isWorker) {
  const queue = process.argv[3];
  await waitForTurn();
  new Worker(queue, perform, workerOptions(queue, { connection, concurrency: CONCURRENCY[queue] }));
} else {
  const held = (queue) => queue.getJobCountByTypes("waiting", "active", "delayed", "prioritized");
  await produce(
    ([name, number]) => add(name, number),
    async () => (await Promise.all(Object.values(queues).map(held))).reduce((sum, each) => sum + each),
  );
}
