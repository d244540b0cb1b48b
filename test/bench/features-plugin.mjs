// The plugin of features.mjs. `cpu` also counts the threads that have ended, which /proc gives only in steps of 10 ms.
export default {
  name: "bench",
  setup(gateway, options) {
    gateway.tool({ name: "cpu" }, () => {
      const { user, system } = process.cpuUsage();
      return { content: [{ type: "text", text: `${user + system} micros` }] };
    });
    gateway.tool({ name: "forward" }, (args, call) => call.call("a__give", args));
    if (options?.hasStage) gateway.use((_, next) => next());
  },
};
