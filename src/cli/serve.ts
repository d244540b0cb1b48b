import { loadConfig } from "../config/load.ts";
import { LOCAL_CALLER } from "../edge/local.ts";
import { Switchboard } from "../gateway.ts";
import { reloadOnChange, stopSignal } from "./lifetime.ts";
import { statusLines } from "./status.ts";
import { serviceLog } from "./terminal-log.ts";

export async function serve(options: { config?: string; host?: string; port?: number }): Promise<number> {
  const gateway = await Switchboard.start(loadConfig(options.config), { log: serviceLog });
  const stopped = stopSignal(gateway);
  try {
    reloadOnChange(gateway);
    const url = await gateway.listen(options);
    process.stdout.write(`Switchboard is serving MCP at ${url}\n`);
    gateway.views
      .settled(LOCAL_CALLER)
      .then(() => gateway.work.isDraining || process.stdout.write(statusLines(gateway)));
    await stopped;
    gateway.log.info("stopping once the calls in flight have ended");
  } finally {
    await gateway.close();
  }
  return 0;
}
