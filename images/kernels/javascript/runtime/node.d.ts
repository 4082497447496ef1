// Node's own parts are left untyped, so that checking the source needs no @types/node.
declare module "node:*";
declare module "acorn*";
declare module "undici";
declare var Buffer: any, URL: any, __dirname: string, console: any, fetch: any, process: any;
declare function require(name: string): any;
interface Array<T> {
  findLast(test: (item: T) => boolean): T | undefined;
}
