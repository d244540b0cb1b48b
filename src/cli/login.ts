export async function login(_server: string, _options: { config?: string; browser: boolean }): Promise<number> {
  throw new Error("login is not available yet");
}
