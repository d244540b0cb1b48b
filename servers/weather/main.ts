import { launch } from "../runtime/launch.ts";
import { weatherServer } from "./server.ts";

await launch("weather", weatherServer);
