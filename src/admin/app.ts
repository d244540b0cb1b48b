import type { HttpBindings } from "@hono/node-server";
import type { Hono } from "hono";
import type { Principal } from "../protocol/call.ts";

/** Routes that know who is asking. */
export type App = Hono<{ Bindings: HttpBindings; Variables: { principal: Principal } }>;
