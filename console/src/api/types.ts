// The parts of the management API that the console reads. /api/openapi.json describes them.
import type { Table, Value } from "../lib/json";

export interface Page<T> {
  items: T[];
  page: number;
  page_count: number;
  page_size: number;
  filtered_count: number;
  total_count: number;
}

export interface Details {
  rate: number;
  samples?: { sample: number; timestamp: number }[];
}

/** Counts, each with its rate. */
type Figures<Name extends string> = Partial<Record<Name, number> & Record<`${Name}_details`, Details>>;

export type Lengths = Figures<"messages" | "messages_ready" | "messages_unacknowledged" | "messages_delayed">;
export type Traffic = Figures<"recv_oct" | "send_oct">;
export type MessageStats = Figures<
  | "publish"
  | "publish_in"
  | "publish_out"
  | "confirm"
  | "deliver_get"
  | "redeliver"
  | "ack"
  | "drop_unroutable"
  | "return_unroutable"
>;

export interface Named {
  vhost: string;
  name: string;
}

export interface Identity {
  name: string;
  tags: string[];
}

export interface Overview {
  product_version: string;
  cluster_name: string;
  exchange_types: { name: string }[];
  object_totals: Record<"connections" | "channels" | "consumers" | "exchanges" | "queues", number>;
  queue_totals: Lengths;
  message_stats: MessageStats;
  listeners?: { node: string; protocol: string; ip_address: string; port: number }[];
}

export interface Finding extends Named {
  kind:
    | "disk_alarm"
    | "blocked"
    | "unreadable"
    | "no_consumer"
    | "stalled"
    | "prefetch"
    | "falling_behind"
    | "paused"
    | "dead_letters"
    | "letters_kept"
    | "unroutable"
    | "group_lag";
  severity: "critical" | "warning";
  node: string;
  group?: string;
  messages: number;
  growth: number;
  consumers: number;
  prefetch?: number;
}

/** A node that is down has only its name. */
export interface Node {
  name: string;
  running: boolean;
  being_drained?: boolean;
  uptime?: number;
  mem_used?: number;
  mem_limit?: number;
  disk_free?: number;
  disk_free_limit?: number;
  disk_free_alarm?: boolean;
  fd_used?: number;
  fd_total?: number;
}

export interface Replica {
  node: string;
  voter: boolean;
  online: boolean;
  lag: number;
  catching_up: boolean;
}

export interface ReplicaGroup {
  name: string;
  leader: string;
  term: number;
  committed: number;
  replicas: Replica[];
}

export interface Cluster {
  clustered: boolean;
  nodes?: { name: string; address: string; running: boolean; being_drained: boolean; disk_alarm: boolean }[];
  groups?: ReplicaGroup[];
}

export interface Declared extends Named {
  type: string;
  durable: boolean;
  auto_delete: boolean;
  arguments: Table;
  policy?: string;
  operator_policy?: string;
  message_stats?: MessageStats;
  events?: Record<string, number>;
}

export interface Queue extends Declared, Lengths {
  state: "running" | "paused" | "down";
  node?: string;
  leader?: string;
  members?: string[];
  online?: string[];
  exclusive: boolean;
  effective_policy_definition?: Table;
  consumers?: number;
  consumer_utilisation?: number;
  messages_dlx?: number;
  message_bytes?: number;
  oldest_message_age?: number;
  first_offset?: number;
  next_offset?: number;
  consumer_details?: Consumer[];
  owner_pid_details?: { name: string };
}

export interface Statement {
  value: Value;
  source: "operator_policy" | "argument" | "policy" | "default";
  policy?: string;
}

export interface Setting extends Statement {
  name: string;
  overridden?: Statement[];
  idle?: boolean;
}

export interface Message {
  state: "ready" | "unacknowledged" | "waiting";
  due_at?: string;
  published_at: string;
  offset?: number;
  exchange: string;
  routing_key: string;
  redelivered: boolean;
  properties: Table;
  payload: string;
  payload_bytes: number;
}

export interface Redrive {
  state: "running" | "finished" | "stopped" | "failed";
  total: number;
  moved: number;
  skipped: number;
  error?: string;
}

export interface StreamGroup {
  name: string;
  offset: number;
  lag: number;
  pending: number;
  members: Consumer[];
  arguments: Table;
}

export interface Exchange extends Declared {
  internal: boolean;
  messages_delayed?: number;
}

export interface Binding {
  vhost: string;
  source: string;
  destination: string;
  destination_type: "queue" | "exchange";
  routing_key: string;
  arguments: Table;
  properties_key: string;
}

export interface Explanation {
  routed: boolean;
  exchanges: string[];
  bindings: Binding[];
  queues: string[];
}

export interface Vertex {
  kind: "exchange" | "queue";
  name: string;
}

export interface Edge {
  kind: "binding" | "dead_letter" | "alternate";
  from: Vertex;
  to: Vertex;
  routing_key: string;
  arguments?: Table;
}

export interface Topology {
  /** The type is empty for what does not exist. */
  vertices: (Vertex & { type?: string })[];
  edges: Edge[];
  truncated: boolean;
}

export interface Connection extends Named, Traffic {
  user: string;
  node: string;
  state: string;
  protocol: string;
  auth_mechanism: string;
  connected_at: number;
  timeout: number;
  frame_max: number;
  channel_max: number;
  channels: number;
  client_properties: Table;
  user_provided_name?: string;
  ssl: boolean;
  ssl_protocol: string | null;
  ssl_cipher: string | null;
  peer_cert_subject: string | null;
  peer_cert_validity: string | null;
}

export interface Channel extends Named {
  user: string;
  node: string;
  connection_details: { name: string };
  confirm: boolean;
  transactional: boolean;
  consumer_count: number;
  prefetch_count: number;
  global_prefetch_count: number;
  messages_unacknowledged: number;
  messages_unconfirmed: number;
  message_stats?: MessageStats;
  consumer_details?: Consumer[];
}

export interface Consumer {
  consumer_tag: string;
  queue: Named;
  channel_details: { name: string; user: string };
  ack_required: boolean;
  exclusive: boolean;
  prefetch_count: number;
  messages_unacknowledged: number;
  active: boolean;
  arguments: Table;
}

export interface Policy extends Named {
  pattern: string;
  "apply-to": string;
  priority: number;
  definition: Table;
}

export interface User extends Identity {
  password_hash: string;
  hashing_algorithm: string;
  limits: Record<string, number>;
}

export interface Permission {
  user: string;
  vhost: string;
  /** Only a topic permission has an exchange, and it has no configure. */
  exchange?: string;
  configure?: string;
  write: string;
  read: string;
}

export interface VHost extends Lengths, Traffic {
  name: string;
  description: string;
  tags: string[] | null;
  default_queue_type: string;
  inherits_queue_type: boolean;
  protected_from_deletion: boolean;
  message_stats?: MessageStats;
}

export interface Parameter extends Named {
  component: string;
  value: Value;
}

export interface Shovel extends Named {
  node?: string;
  state: string;
  reason?: string;
  src_uri?: string;
  src_queue?: string;
  src_exchange?: string;
  dest_uri?: string;
  dest_queue?: string;
  dest_exchange?: string;
  forwarded?: number;
}

export interface FederationLink {
  id: string;
  vhost: string;
  node: string;
  type: "exchange" | "queue";
  upstream: string;
  exchange?: string;
  queue?: string;
  uri?: string;
  status: string;
  forwarded?: number;
  error?: string;
}
