import { launch } from "../runtime/launch.ts";
import { searchServer } from "./server.ts";

await launch("search", searchServer);
