// The little of Node that the source uses, so that checking it needs no @types/node.
declare const process: { env: Record<string, string | undefined> };
declare const Buffer: { from(data: ArrayBuffer): { toString(encoding: "base64"): string } };
declare module "node:crypto" {
  export function randomUUID(): string;
}
declare module "node:fs" {
  export function readFileSync(path: string, encoding: "utf8"): string;
}
declare module "node:os" {
  export function homedir(): string;
}
declare module "node:timers/promises" {
  export function setTimeout(ms: number, value: null, options: { signal?: AbortSignal }): Promise<null>;
}
