// Turns a document into tools.
import { messageOf } from "../../../protocol/errors.ts";
import { dig, entriesOf, isObject, type JsonObject, listOf, nestsDeeperThan } from "../../../protocol/json.ts";
import { type Api, type Configured, isRead, type Tool } from "../api.ts";
import { mergeParameters, Responses, readParameters, readRequestBody } from "./operation.ts";
import { References, textOf } from "./references.ts";
import { inputSchema, Schemas } from "./schemas.ts";
import { swaggerServer, upgradeOperation, upgradeSecurityScheme } from "./swagger.ts";

export interface ApiSettings {
  /** The URL that the document came from, which may be a file's. */
  location: string;
  configured: Configured;
  /** The deepest that a tool's definition may be. */
  nesting: number;
}

interface Endpoint {
  method: string;
  path: string;
  item: JsonObject;
  operation: unknown;
}

const METHODS = /^(get|put|post|delete|options|head|patch|trace|query)$/i;
const MB = 2 ** 20;
const MAX_TOOL_CHARACTERS = MB;
const MAX_CHARACTERS = 32 * MB;

function checkVersion(document: unknown): asserts document is JsonObject {
  const version = dig(document, "openapi") ?? dig(document, "swagger");
  if (version === undefined) throw new Error("it is not an OpenAPI document: it has no `openapi` or `swagger` key");
  if (!/^[23](\.|$)/.test(String(version))) throw new Error(`version ${version} is not Swagger 2.0 or OpenAPI 3`);
  if (!isObject(dig(document, "paths") ?? {})) throw new Error("paths: expected a map");
}

function firstServer(servers: unknown): string | undefined {
  const [server] = listOf(servers);
  const fill = (gap: string, name: string): string => String(dig(server, "variables", name, "default") ?? gap);
  return textOf(dig(server, "url")).replace(/\{([^{}]+)\}/g, fill) || undefined;
}

function describe({ summary, description, deprecated }: JsonObject, item: JsonObject, fallback: string): string {
  const [short, long] = [textOf(summary ?? item.summary), textOf(description)];
  const text = long.startsWith(short) ? long : `${short}\n\n${long}`.trim();
  return `${deprecated === true ? "Deprecated. " : ""}${text || fallback}`;
}

function annotate(method: string): JsonObject {
  if (isRead(method)) return { readOnlyHint: true };
  if (method === "DELETE") return { readOnlyHint: false, destructiveHint: true };
  return { readOnlyHint: false };
}

/** Gives the function that reads this document's operations, which share what it has translated so far. */
function toolReader(
  document: JsonObject,
  references: References,
  configured: Configured,
): (name: string, endpoint: Endpoint) => Tool {
  const [schemas, responses] = [new Schemas(references), new Responses(references)];
  return (name, { method, path, item, operation: given }) => {
    if (!isObject(given)) throw new Error("expected a map");
    if (!/^[\w-]+$/.test(method) || /^connect$/i.test(method)) throw new Error("no request can have this method");
    const own = references.follow(given);
    const merged = mergeParameters([item.parameters, own.parameters], references);
    const operation = document.swagger ? upgradeOperation(own, merged, document, references) : own;
    const declared = document.swagger ? listOf(operation.parameters).filter(isObject) : merged;
    const sent = readRequestBody(operation.requestBody, references);
    // A fragment only tells apart operations that share a path.
    const template = path.replace(/#.*/s, "").replace(/^\/?/, "/");
    const parameters = readParameters(declared, template, configured, sent ? ["body"] : [], references);
    const all = [...parameters, ...(sent ? [sent] : [])].map(({ argument }) => argument);
    const { accept, returns } = responses.read(operation.responses);
    return {
      name,
      definition: JSON.stringify({
        name,
        description: describe(operation, item, `${method} ${path}`),
        inputSchema: inputSchema(all, schemas),
        annotations: annotate(method),
      }),
      returns,
      operation: {
        method,
        path: template,
        server: firstServer(operation.servers) ?? firstServer(item.servers),
        parameters: parameters.map(({ parameter }) => parameter),
        body: sent?.body,
        required: all.filter(({ isRequired }) => isRequired).map((argument) => argument.name),
        accept,
      },
    };
  };
}

function endpointsOf(path: string, item: JsonObject): Endpoint[] {
  const usual = Object.keys(item).filter((key) => METHODS.test(key));
  const operations = [
    ...usual.map((key) => [key.toUpperCase(), item[key]] as const),
    ...entriesOf(item.additionalOperations),
  ];
  return operations.map(([method, operation]) => ({ method, path, item, operation }));
}

const ownName = ({ operation }: Endpoint): string => String(dig(operation, "operationId") ?? "").trim();

/** An `operationId` names the first operation that has it. The others are named by method and path. */
function nameEndpoints(endpoints: Endpoint[]): Map<string, Endpoint> {
  const owners = new Map(endpoints.toReversed().map((endpoint) => [ownName(endpoint), endpoint]));
  const named = new Map<string, Endpoint>();
  for (const endpoint of endpoints) {
    let name = ownName(endpoint);
    if (name === "" || owners.get(name) !== endpoint) {
      const stem = [endpoint.method.toLowerCase(), ...(endpoint.path.match(/[\p{L}\p{N}_-]+/gu) ?? [])].join("_");
      name = stem;
      for (let n = 2; named.has(name) || owners.has(name); n++) name = `${stem}_${n}`;
    }
    named.set(name, endpoint);
  }
  return named;
}

function securitySchemes(document: JsonObject, references: References): JsonObject[] {
  const given = entriesOf(document.securityDefinitions ?? dig(document, "components", "securitySchemes"));
  return given.flatMap(([, scheme]) => {
    try {
      return [document.swagger ? upgradeSecurityScheme(references.follow(scheme)) : references.follow(scheme)];
    } catch {
      // They serve only for the advice of `add`, so a broken one is no error.
      return [];
    }
  });
}

export function readApi(document: unknown, { location, configured, nesting }: ApiSettings): Api {
  checkVersion(document);
  const references = new References(document, new URL(location));
  const readTool = toolReader(document, references, configured);
  const skipped: string[] = [];
  /** A failure costs only that path or operation. */
  const attempt = <T>(what: string, read: () => T[]): T[] => {
    try {
      return read();
    } catch (error) {
      skipped.push(`${what}: ${messageOf(error)}`);
      return [];
    }
  };

  const paths = entriesOf(document.paths).filter(([path]) => !path.startsWith("x-"));
  const endpoints = paths.flatMap(([path, item]) => attempt(path, () => endpointsOf(path, references.follow(item))));
  let characters = 0;
  const tools = [...nameEndpoints(endpoints)].flatMap(([name, endpoint]) => {
    if (characters > MAX_CHARACTERS) throw new Error(`its tools take more than ${MAX_CHARACTERS / MB}MB together`);
    return attempt(`${name} (${endpoint.method} ${endpoint.path})`, () => {
      const tool = readTool(name, endpoint);
      characters += tool.definition.length;
      if (nestsDeeperThan(tool.definition, nesting)) throw new Error("it is nested deeper than limits.nesting");
      if (tool.definition.length <= MAX_TOOL_CHARACTERS) return [tool];
      throw new Error(`its definition takes more than ${MAX_TOOL_CHARACTERS / MB}MB`);
    });
  });
  const server = document.swagger ? swaggerServer(document, new URL(location)) : firstServer(document.servers);
  const schemes = securitySchemes(document, references);
  return { server: server ?? "/", tools, skipped, securitySchemes: schemes, files: [...references.files] };
}
