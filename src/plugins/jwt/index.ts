// Accepts access tokens from an identity provider (`auth.jwt`).

import { suggest } from "../../lib/suggest.ts";
import type { Fields, Manifest } from "../../plugin.ts";
import { subjectId } from "./settings.ts";

const keys = ({ z, flag, httpUrl, rate, strings }: Fields) => {
  const texts = z.record(z.string(), z.string()).optional();
  const subject = z.strictObject({
    enabled: flag.default(true).describe("`false` refuses this person, and ends their open streams."),
    rateLimit: rate.optional().describe("This caller's most calls, such as `100/min`."),
    variables: texts.describe("Fills `${caller:NAME}` in servers' `headers` and `env` for this caller."),
  });
  const jwt = z.strictObject({
    issuer: httpUrl.describe("The identity provider, exactly as in its tokens' `iss`."),
    audience: z
      .string()
      .min(1)
      .optional()
      .describe(
        "What the provider's own tokens must have in `aud`: this gateway's public MCP URL. Without it they are refused.",
      ),
    clientId: z
      .string()
      .min(1)
      .optional()
      .describe("The gateway's client at the provider. With `auth.signIn`, people sign in there."),
    clientSecret: z.string().min(1).optional().describe("That client's secret."),
    params: texts.describe("More parameters for the provider's sign-in page, such as `prompt`."),
    jwksUri: httpUrl.optional().describe("Where the provider's keys are. Default: from its metadata."),
    scopes: strings.optional().describe("Scopes that hosts should ask for and tokens must have."),
    profileClaim: z.string().optional().describe("The claim that chooses a profile; a token with no match gets 403."),
    profiles: texts.describe(
      "Maps the claim's values to profiles; the first listed that matches wins. Default: values name profiles.",
    ),
    combine: flag.default(false).describe("Gives a person all the profiles that match, and not only the first."),
    admins: strings.default([]).describe("Values of `profileClaim` whose holders may use the dashboard, and approve."),
    nameClaim: z
      .string()
      .min(1)
      .optional()
      .describe("The claim that names a person in records. Default: `email`, else `preferred_username`, else `sub`."),
    subjects: z.record(z.string(), subject).default({}).describe("Settings for single people, by `sub` or `email`."),
  });
  return { auth: { jwt: jwt.optional().describe("Accepts access tokens from an identity provider.") } };
};

declare module "../../plugin.ts" {
  interface ConfigKeys {
    jwt: ReturnType<typeof keys>;
  }
}

const manifest: Manifest = {
  name: "jwt",
  keys,
  configure({ auth, profiles }, source) {
    if (!auth?.jwt) return;
    if (!auth.jwt.audience && !auth.jwt.clientId)
      source.fail([{ path: ["auth", "jwt"], message: "needs audience, or clientId with auth.signIn" }]);
    const path = ["auth", "jwt", "profiles"];
    const known = Object.keys(profiles);
    const mistakes = Object.entries(auth.jwt.profiles ?? {})
      .filter(([, name]) => !known.includes(name))
      .map(([value, name]) => ({
        path: [...path, value],
        message: `there is no profile ${name}${suggest(name, known)}`,
      }));
    const { profileClaim, combine, admins } = auth.jwt;
    for (const [key, isSet] of Object.entries({ profiles: auth.jwt.profiles, combine, admins: admins.length > 0 }))
      if (isSet && !profileClaim) mistakes.push({ path: ["auth", "jwt", key], message: "needs profileClaim" });
    source.failIfAny(mistakes);
  },
  credentials: ({ auth }) => [auth?.jwt?.clientSecret],
  principals(auth) {
    const jwt = auth?.jwt;
    if (!jwt) return undefined;
    return Object.entries(jwt.subjects).flatMap(([name, { enabled, ...own }]) =>
      enabled ? { id: subjectId(jwt, name), credential: "", ...own } : [],
    );
  },
  isUsed: ({ auth }) => auth?.jwt !== undefined,
  check: async () => (await import("./setup.ts")).check,
  load: () => import("./setup.ts"),
};

export default manifest;
