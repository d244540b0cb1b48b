// Turns a document into tools.
import { messageOf } from "../../../protocol/errors.ts";
import { dig, entriesOf, isObject, type JsonObject, listOf, nestsDeeperThan } from "../../../protocol/json.ts";
import { type Api, baseType, type Configured, FORM, isRead, MULTIPART, type Tool } from "../api.ts";
import { mergeParameters, Responses, readParameters, readRequestBody } from "./operation.ts";
import { References, textOf } from "./references.ts";
import { inputSchema, Schemas } from "./schemas.ts";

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
  const endpoints = paths.flatMap(([path, given]) =>
    attempt(path, () => {
      const item = references.follow(given);
      const operations = Object.entries(item).filter(([key]) => METHODS.test(key));
      const further = entriesOf(item.additionalOperations).map(([method, operation]) => ({
        method,
        path,
        item,
        operation,
      }));
      return [
        ...operations.map(([method, operation]) => ({ method: method.toUpperCase(), path, item, operation })),
        ...further,
      ];
    }),
  );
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

// Restates Swagger 2.0 in the words of OpenAPI 3, one operation at a time, so that a bad one costs only itself.

const DELIMITED: Record<string, string> = { ssv: "spaceDelimited", tsv: "tabDelimited", pipes: "pipeDelimited" };
const FLOWS: Record<string, string> = { application: "clientCredentials", accessCode: "authorizationCode" };

/** A parameter holds its schema's keywords itself. */
const schemaOf = ({ required: _, schema, ...keywords }: JsonObject): unknown => schema ?? keywords;

function serializationOf({ type, collectionFormat, in: place }: JsonObject): JsonObject {
  if (type !== "array") return {};
  const plain = place === "query" || place === "formData" ? "form" : "simple";
  return { style: DELIMITED[textOf(collectionFormat)] ?? plain, explode: collectionFormat === "multi" };
}

const contentOf = (types: string[], media: JsonObject): JsonObject =>
  Object.fromEntries((types.length > 0 ? types : ["application/json"]).map((type) => [type, media]));

function formOf(fields: JsonObject[], consumes: string[]): JsonObject {
  const types = consumes.map(baseType);
  const isMultipart =
    fields.some(({ type }) => type === "file") || (types.includes(MULTIPART) && !types.includes(FORM));
  const byName = (read: (field: JsonObject) => unknown): JsonObject =>
    Object.fromEntries(fields.map((field) => [field.name, read(field)]));
  const required = fields.filter((field) => field.required === true).map(({ name }) => name);
  const media = {
    schema: { type: "object", properties: byName(schemaOf), required },
    encoding: byName(serializationOf),
  };
  return { required: required.length > 0, content: contentOf([isMultipart ? MULTIPART : FORM], media) };
}

/** Takes an operation whose `parameters` are followed and merged with its path's. */
function upgradeOperation(
  operation: JsonObject,
  parameters: JsonObject[],
  document: JsonObject,
  references: References,
): JsonObject {
  const types = (key: string): string[] => listOf(operation[key] ?? document[key]).map(String);
  const body = parameters.find((parameter) => parameter.in === "body");
  const fields = parameters.filter((parameter) => parameter.in === "formData");
  const form = fields.length > 0 ? formOf(fields, types("consumes")) : undefined;
  const upgradeResponse = (response: unknown): JsonObject => ({
    // A getter, so that a broken `$ref` throws inside `Responses.read`, where it does not cost the operation.
    get content() {
      return contentOf(types("produces").length > 0 ? types("produces") : ["*/*"], references.follow(response));
    },
  });
  return {
    ...operation,
    parameters: parameters
      .filter((parameter) => parameter.in !== "body" && parameter.in !== "formData")
      .map((parameter) => ({ ...parameter, ...serializationOf(parameter), schema: schemaOf(parameter) })),
    requestBody: body ? { ...body, content: contentOf(types("consumes"), { schema: body.schema }) } : form,
    responses: Object.fromEntries(entriesOf(operation.responses).map(([code, one]) => [code, upgradeResponse(one)])),
  };
}

/** Of several schemes, it prefers the one that fetched the document from the same host, and then https. */
function swaggerServer({ host, basePath, schemes }: JsonObject, location: URL): string {
  const path = textOf(basePath).replace(/^\/*/, "/");
  if (!textOf(host)) return path;
  const offered = listOf(schemes);
  const preferred = [...(location.host === host ? [location.protocol.slice(0, -1)] : []), "https", "http"];
  return `${preferred.find((scheme) => offered.includes(scheme)) ?? preferred[0]}://${textOf(host)}${path}`;
}

function upgradeSecurityScheme(scheme: JsonObject): JsonObject {
  if (scheme.type === "basic") return { type: "http", scheme: "basic" };
  return scheme.type === "oauth2" ? { ...scheme, flows: { [FLOWS[textOf(scheme.flow)] ?? "other"]: scheme } } : scheme;
}
