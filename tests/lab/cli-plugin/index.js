// Registers mock_cli.py as a CLI backend that gets OpenClaw's tools over the loopback MCP bridge.

export default {
  id: "mock-cli",
  name: "Scripted CLI backend",
  register(api) {
    api.registerCliBackend({
      id: "mock-cli",
      bundleMcp: true,
      bundleMcpMode: "claude-config-file",
      config: {
        command: "python3",
        args: [process.env.LAB_MOCK_CLI],
        input: "stdin",
        output: "text",
        sessionMode: "none",
        serialize: false,
      },
    });
  },
};
