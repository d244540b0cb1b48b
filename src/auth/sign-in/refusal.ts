type Status = 400 | 401 | 403 | 404 | 413 | 429 | 502 | 503;

/** Why a step of signing in was refused: `code` in OAuth's words, the message in plain ones. */
export class Refusal extends Error {
  readonly code: string;
  readonly status: Status;

  constructor(code: string, message: string, status: Status = 400) {
    super(message);
    this.code = code;
    this.status = status;
  }

  /** RFC 6749 allows only some of ASCII in a description. */
  get fields(): Record<"error" | "error_description", string> {
    return { error: this.code, error_description: this.message.replace(/[^ !#-[\]-~]/g, "?") };
  }
}

/** A query's or form's parameters, as RFC 6749 reads them: an empty one is absent, and none comes twice. */
export function parametersOf(given: URLSearchParams): Partial<Record<string, string>> {
  const parameters = new Map<string, string>();
  for (const [name, value] of given) {
    if (value === "") continue;
    if (parameters.has(name)) throw new Refusal("invalid_request", "The request has one parameter twice.");
    parameters.set(name, value);
  }
  return Object.fromEntries(parameters);
}
