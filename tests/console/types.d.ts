// The types that the console's JSDoc comments name. tests/interop/lint generates admin-api.d.ts from
// openapi/admin.json, so the pages cannot read a field that the gateway does not send.

type Schemas = import("./admin-api").components["schemas"];
type Reply<Path extends keyof import("./admin-api").paths> = import("./admin-api").paths[Path] extends {
  get: { responses: { 200: { content: { "application/json": infer Body } } } };
}
  ? Body
  : never;

type AuditRecord = Schemas["AuditRecord"];
type Move = Schemas["Job_Move"];
type Survey = Schemas["Job_Survey"];
type Place = Schemas["Place"];
type Table = Schemas["Table"];
type Mount = Schemas["Mount"];
type Me = Reply<"/admin/v1/me">;
type Check = Reply<"/admin/v1/remotes/{name}/checks">["items"][number];
type RegisteredNamespace = Reply<"/admin/v1/namespaces">["items"][number];
// A catalog's name is optional only in what is sent to the gateway.
type MapCatalog = Required<Schemas["Catalog"]>;
type MapRemote = Reply<"/admin/v1/map">["remotes"][number];
type FederationMap = { catalogs: MapCatalog[]; remotes: MapRemote[] };
type Traffic = Reply<"/admin/v1/audit/traffic">;
type RemoteTraffic = Traffic["items"][number];
type Figures = Omit<RemoteTraffic, "remote" | "steps">;

type Login = { name: string; console: boolean };

// Iceberg's table metadata, as far as it is shown. A 64-bit id may have become a string.

type SnapshotId = number | string;
type Field = { id: number; name: string; type: FieldType; required: boolean; doc?: string };
type FieldType =
  | string
  | { type: "struct"; fields: Field[] }
  | { type: "list"; element: FieldType }
  | { type: "map"; key: FieldType; value: FieldType };
type Snapshot = { "snapshot-id": SnapshotId; "timestamp-ms": number; summary?: Record<string, string> };
type Metadata = {
  "format-version": number;
  "table-uuid": string;
  location: string;
  "last-updated-ms": number;
  schema?: { fields: Field[] };
  schemas?: { "schema-id": number; fields: Field[] }[];
  "current-schema-id"?: number;
  "partition-specs"?: { "spec-id": number; fields: { "source-id": number; transform: string }[] }[];
  "default-spec-id"?: number;
  properties?: Record<string, string>;
  snapshots?: Snapshot[];
  "current-snapshot-id"?: SnapshotId;
  refs?: Record<string, { "snapshot-id": SnapshotId }>;
};
type Loaded = { metadata: Metadata; metadataLocation?: string; owner: string | null };

// The console's own.

type Content = Node | string | number | false | null | undefined | Content[];
type View = (context: { me: Me; params: URLSearchParams }) => HTMLElement;
type Query = Record<string, string | number | string[] | null | undefined>;
type Pages<Item> = (token: string) => Promise<{ items: Item[]; next?: string | null }>;
type Column<Item> = [title: string, cell: (item: Item) => Content, style?: string];
type CatalogName = { catalog: string; namespace: string[]; name: string };
type Tone = "good" | "warn" | "bad" | "busy" | "plain";
type Health = { tone: Tone; label: string };
type RatedRemote = MapRemote & { health: Health };
