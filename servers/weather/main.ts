import { launch } from "../runtime/launch.ts";
import { weatherServer } from "./server.ts";

launch("weather", weatherServer);
