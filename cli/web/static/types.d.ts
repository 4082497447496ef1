// What cli/web/transcript.c and jobs.c send.

type Prose = string | [tag: keyof HTMLElementTagNameMap, attributes: Record<string, unknown>, ...children: Prose[]];

interface ThreadSummary { name: string; title: string; updated_at: string | null }

/** A result. With a `copy`, it has a richer form to fetch. */
interface Shown { text: string; mime?: string; copy?: string; name?: string }

interface Call {
  tool: string; arguments: Record<string, unknown>; state: "open" | "failed" | "done";
  words?: Prose; news: string | null; text?: string;
  cell?: { output: string; errors: string; failure: string; duration_ms: number; results: Shown[] };
}

interface Exchange {
  first: number; question: string; news: string | null; answer: Prose | null; warning: string | null;
  charts: Shown[]; deliveries: { name: string; step: number }[]; work: Call[];
}

interface Thread { title: string; exchanges: Exchange[]; made: { path: string; name: string; is_kept: boolean }[] }

/** What the latest question's worker has not saved. */
interface Progress {
  is_busy: boolean; was_stopped?: boolean; steps?: number; status?: string;
  /** Where its question is, or will be, in the thread. */
  first?: number;
  words?: Prose; output?: string; notices?: string[]; error?: string;
}
