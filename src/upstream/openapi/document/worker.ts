// Reads one document, apart from the thread that serves calls. All that it parsed ends with it.
import { parentPort, workerData } from "node:worker_threads";
import { readApi } from "./read-api.ts";

parentPort?.postMessage(readApi(workerData));
