import { launch } from "../runtime/launch.ts";
import { searchServer } from "./server.ts";

launch("search", searchServer);
