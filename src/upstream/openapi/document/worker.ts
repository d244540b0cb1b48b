// Answers each document with its API. One that cannot be read ends the worker, with the cause as its error.
import { parentPort } from "node:worker_threads";
import { readApi } from "./read-api.ts";

parentPort?.on("message", (source) => parentPort?.postMessage(readApi(source)));
