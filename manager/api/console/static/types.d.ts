// The parts of the native API's replies that the console reads; see openapi.json.

interface Identity { tenant: string; admin: boolean; user: string | null; session: string | null; read_only: boolean }

/** What a view gets. The signal ends its polling when the user leaves it. */
interface Visit { who: Identity; query: URLSearchParams; signal: AbortSignal }

interface Limits {
  cpus: number; memory_bytes: number; pids: number; workspace_bytes: number; execution_ms: number;
}

interface Service { name: string; address: string; description: string | null }

interface Network { allow: string[]; services: Service[]; index: string | null; previews: string | null }

interface Preview { url: string; port: number; expires_at: string }

interface Policy { name: string; limits: Limits; network: Network }

interface Session {
  id: string; policy: string; tenant: string; state: string; container: string;
  name: string | null; user: string | null; saved_at: string | null; save_problem: string | null;
  created_at: string; expires_at: string; idle_expires_at: string | null;
  labels: Record<string, string>; limits: Limits; allowed_imports: string[] | null; datasets: string[];
  ended: { at: string; reason: string; message: string } | null;
  network?: Network;
}

interface Pool {
  policy: string; image: string; warm: number; warm_target: number; starting: number; leased: number;
  max: number; waiting: number; problem: string | null; snapshot: { in_use: boolean; reason: string };
}

interface Host {
  engine: { name: string; ready: boolean; version: string; problem: string | null };
  memory: { host_bytes: number; available_bytes: number; committed_bytes: number; budget_bytes: number };
  pools: Pool[];
}

interface Usage {
  tenant: string; day: string; user?: string | null; stored_bytes?: number;
  sessions: number; executions: number; execution_ms: number;
  session_ms: number; cpu_ms: number; uploaded_bytes: number; downloaded_bytes: number;
  connections: number; sent_bytes: number; received_bytes: number;
}

interface Stored {
  tenant: string; stored_bytes: number; limit_bytes: number | null; sessions_asleep: number; checkpoints: number;
}

interface AuditEvent {
  id: number; at: string; tenant: string | null; user: string | null; key: string | null; action: string;
  session: string | null; policy: string | null; result: string; detail: Record<string, unknown>;
}

interface Execution {
  status: string; error: { name: string; value: string; traceback: string } | null; files: string[];
  variables: "kept" | "rolled_back" | "lost"; truncated: boolean; duration_ms: number; peak_memory_mb: number;
}

interface FileEntry { name: string; path: string; type: string; size: number }
