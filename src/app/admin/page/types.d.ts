// The shape of page.json, and of what the scripts make of it. Null is unknown, never zero.

type Known = number | null;
type Labels = Record<string, string>;
type Counts = Record<string, number>;
type Percentiles = Record<"p1" | "p5" | "p50" | "p95" | "p99", number>;
type Measure = "ttft_ms" | "itl_ms" | "e2el_ms" | "tokens_per_second";
type Measures = Record<Measure, Percentiles | null>;

interface Feed {
  now_ms: number;
  listen: string;
  draining: boolean;
  hung: boolean;
  step_seconds: number;
  summary: Overview;
  groups: { models: Group[]; labels: Record<string, Group[]> };
  findings: { list: Finding[]; all_clear: string | null; requests: number };
  open: OpenOverview;
  kept: { ids: string[]; added: RequestRecord[]; last: number; complete_since_ms: number };
  causes: Record<string, string>;
}

interface Finding {
  kind: string;
  text: string;
  from: string;
  to: string;
  figure: string;
  model?: string;
  labels?: Labels;
  reason?: string;
  changed_part?: string | null;
}

interface Overview extends Measures {
  requests: number;
  outcomes: Counts;
  system_tokens_per_second: Known;
  output_tokens: Known;
  period_ms: number;
  uncounted: number;
  completed_uncounted: number;
  history: Point[];
  workloads: Record<string, Workload>;
}

interface Point extends Measures {
  steps_ago: number;
  output_tokens: Known;
}

interface Workload extends Pick<Measures, "ttft_ms" | "e2el_ms"> {
  requests: number;
  failed: number;
  outcomes: Counts;
  input_tokens_per_second: Known;
}

interface Group extends Omit<Measures, "tokens_per_second"> {
  value: string;
  requests: number;
  failed: number;
  sampled: boolean;
  cache: CacheUse | null;
  interrupted_ms: Known;
  interrupted_others_ms: Known;
}

interface CacheUse {
  reusable: ShareHistory;
  cached: ShareHistory;
  misses: Counts;
  reread_tokens: Known;
  reread_bytes: Known;
  repeats: Known;
}

interface ShareHistory {
  mean: Known;
  /** For each half minute, oldest first. */
  history: Known[];
}

interface OpenOverview {
  waiting: number;
  generating: number;
  stalled: number;
  longest_silence_ms: Known;
  longest_stalls: OpenEntry[];
  requests: OpenEntry[];
}

interface OpenEntry {
  id: string;
  model: string;
  api: string;
  labels: Labels;
  stream: boolean;
  generating: boolean;
  stalled: boolean;
  age_ms: number;
  ttft_ms: Known;
  longest_gap_at_ms: Known;
  longest_gap_ms: Known;
  silence_ms: number;
}

/** What an open request and a finished one have in common. */
interface RequestBase {
  id: string;
  model: string | null;
  api: string;
  labels: Labels;
  stream: boolean;
  outcome: string;
  duration_ms: number;
  ttft_ms: Known;
  last_output_ms: Known;
  longest_gap_ms: Known;
  longest_gap_at_ms: Known;
}

interface RequestRecord extends RequestBase {
  started_at: string;
  failed: boolean;
  prefill_only: boolean;
  status: Known;
  cause: string | null;
  finish_reason: string | null;
  headers_ms: Known;
  itl_ms: Known;
  e2el_ms: Known;
  client_wait_ms: number;
  added_delay_ms: Known;
  tokens_per_second: Known;
  input_tokens: Known;
  cached_tokens: Known;
  output_tokens: Known;
  concurrency: number | null;
  interrupted_ms: Known;
  interrupted_by: string | null;
  interrupted_others_ms: Known;
  conversation: string | null;
  continues: string | null;
  repeats: string | null;
  prompt_bytes: Known;
  reusable_share: Known;
  reuses: string | null;
  cache_miss: string | null;
  changed_part: string | null;
  reread_share: Known;
  trace_id: string | null;
  response_id: string | null;
  server: Record<"queue_ms" | "ttft_ms" | "itl_ms" | "e2el_ms" | "load_ms", Known> | null;
}

/** A request of either kind, with its arrival in ms since the epoch. An open one's outcome is "open". */
type Entry = RequestBase & Partial<RequestRecord & Pick<OpenEntry, "generating" | "stalled" | "silence_ms">> & Arrival;
type Arrival = { start: number };

/** One poll's result. The entries are in order of arrival. */
interface Snapshot {
  feed: Feed;
  entries: Entry[];
}

/** The name of a label, or null for the model. */
type Grouping = string | null;

interface Sort {
  title: string;
  descending: boolean;
}

interface Column<Row> {
  title: string;
  cell: (row: Row) => Node | string;
  /** A column without it can't be sorted by. */
  rank?: (row: Row) => number | null | undefined;
  className?: string;
  hint?: string;
}
