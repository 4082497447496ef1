// Turns a cell into two scripts whose declarations assign to globals (see variables.js): its
// functions, which are hoisted, and the rest, as an async function. Lines keep their numbers.
"use strict";

// Debian's Node depends on these, and parses with them itself.
const acorn = require("acorn");
const walk = require("acorn-walk");

/** @typedef {any} Node a node of acorn's tree */
/** @typedef {{specifier: string, names: [local: string, exported: string | null][]}} Import */
/**
 * @typedef {object} Rewritten
 * @property {Map<string, import("./variables.js").Kind>} variables
 * @property {Import[]} imports
 * @property {string} functions
 * @property {string} body
 */

const GRAMMAR = {
  ecmaVersion: "latest",
  allowAwaitOutsideFunction: true,
  allowImportExportEverywhere: true,
  allowHashBang: true,
  preserveParens: true,
};
/** The body's parameter, through which each top-level `await` passes its value. */
const RESUME = "paddock$resume";

/** @param {string} text */
const lineEndsOf = (text) => text.replace(/[^\n\r\u2028\u2029]+/g, " ");

/** Changes to a text, by places in the original. At one place, they apply in the order of asking. */
class Edits {
  /** @type {{start: number, end: number, text: string}[]} */
  #edits = [];

  /** @param {string} source */
  constructor(source) {
    this.source = source;
  }

  /**
   * @param {number} start
   * @param {number} end
   * @param {string} text
   */
  replace(start, end, text) {
    this.#edits.push({ start, end, text: text + lineEndsOf(this.source.slice(start, end)) });
  }

  /**
   * @param {number} place
   * @param {string} text
   */
  insert(place, text) {
    this.replace(place, place, text);
  }

  toString() {
    let text = "";
    let done = 0;
    for (const edit of this.#edits.sort((a, b) => a.start - b.start || a.end - b.end)) {
      text += this.source.slice(done, edit.start) + edit.text;
      done = edit.end;
    }
    return text + this.source.slice(done);
  }
}

/**
 * @param {Node} pattern
 * @returns {string[]}
 */
function namesIn(pattern) {
  if (!pattern) return [];
  if (pattern.type === "Identifier") return [pattern.name];
  const parts = pattern.properties ?? pattern.elements ?? [pattern.left ?? pattern.argument ?? pattern.value];
  return parts.flatMap(namesIn);
}

class Rewriter {
  /** @type {Map<string, import("./variables.js").Kind>} */
  variables = new Map();
  /** @type {Import[]} */
  imports = [];
  #hoistedUpTo = 0;

  /** @param {string} code */
  constructor(code) {
    this.body = new Edits(code);
    this.functions = new Edits(code);
  }

  /** @param {Node} program */
  addProgram(program) {
    const last = program.body.findLast((/** @type {Node} */ node) => node.type !== "EmptyStatement");
    if (this.body.source.startsWith("#!")) this.body.replace(0, 2, "//");
    for (const statement of program.body) {
      if (statement === last && last.type === "ExpressionStatement") this.body.insert(last.start, ";return ");
      this.#addStatement(statement);
    }
    this.functions.replace(this.#hoistedUpTo, this.body.source.length, "");
  }

  /** @param {Node} node */
  #addStatement(node) {
    if (node.type === "ExportNamedDeclaration" && node.declaration) {
      this.body.replace(node.start, node.declaration.start, "");
      this.#addStatement(node.declaration);
    } else if (node.type === "ImportDeclaration") {
      this.#addImport(node);
    } else if (node.type === "FunctionDeclaration") {
      this.#addFunction(node);
    } else if (node.type === "ClassDeclaration") {
      this.variables.set(node.id.name, "let");
      this.body.insert(node.start, `${node.id.name} = `);
      this.#search(node);
      this.body.insert(node.end, ";");
    } else if (node.type === "VariableDeclaration") {
      this.#addVariables(node, true);
    } else {
      this.#search(node);
    }
  }

  /** @param {Node} node */
  #addImport(node) {
    /** @param {Node} specifier */
    const exported = ({ type, imported }) =>
      imported ? (imported.name ?? imported.value) : type === "ImportDefaultSpecifier" ? "default" : null;
    /** @type {Import["names"]} */
    const names = node.specifiers.map((/** @type {Node} */ each) => [each.local.name, exported(each)]);
    for (const [local] of names) this.variables.set(local, "const");
    this.imports.push({ specifier: node.source.value, names });
    this.body.replace(node.start, node.end, ";");
  }

  /**
   * It loses its own name, so that its calls of itself go through the global too.
   * @param {Node} node
   */
  #addFunction(node) {
    this.variables.set(node.id.name, "var");
    this.functions.replace(this.#hoistedUpTo, node.start, "");
    this.functions.insert(node.start, `;${node.id.name} = `);
    this.functions.replace(node.id.start, node.id.end, "");
    this.#hoistedUpTo = node.end;
    this.body.replace(node.start, node.end, ";");
  }

  /**
   * `let a = 1, b` becomes `void (a = 1, b = void 0)`.
   * @param {Node} node
   * @param {boolean} isStatement and not the start of a `for`
   */
  #addVariables(node, isStatement) {
    this.#dropKeyword(node, "void (");
    for (const declarator of node.declarations) {
      this.#search(declarator);
      if (!declarator.init && node.kind !== "var") this.body.insert(declarator.end, " = void 0");
    }
    const end = node.declarations.at(-1).end;
    this.body.insert(end, isStatement && end === node.end ? ");" : ")");
  }

  /**
   * @param {Node} node a declaration of variables
   * @param {string} text what comes in its place
   */
  #dropKeyword(node, text) {
    for (const declarator of node.declarations)
      for (const name of namesIn(declarator.id)) this.variables.set(name, node.kind);
    this.body.replace(node.start, node.start + node.kind.length, text);
  }

  /**
   * Finds each `var` and `await` that is outside any function.
   * @param {Node} root
   */
  #search(root) {
    /** @type {(node: Node, state: unknown, visit: Function) => void} */
    const loop = (node, state, visit) => {
      const head = node.init ?? node.left;
      if (head?.kind !== "var") return walk.base[node.type](node, state, visit);
      if (node.init) this.#addVariables(head, false);
      else this.#dropKeyword(head, "");
      for (const part of [node.test, node.update, node.right, node.body]) if (part) visit(part, state);
    };
    /** @type {Record<string, typeof loop>} */
    const visitors = {
      Function() {},
      StaticBlock() {},
      ForStatement: loop,
      ForInStatement: loop,
      ForOfStatement: loop,
      VariableDeclaration: (node, state, visit) =>
        node.kind === "var" ? this.#addVariables(node, true) : walk.base.VariableDeclaration(node, state, visit),
      AwaitExpression: (node, state, visit) => {
        this.body.insert(node.start, `${RESUME}(`);
        visit(node.argument, state);
        this.body.insert(node.end, ")");
      },
    };
    walk.recursive(root, null, visitors);
  }
}

/**
 * Code in braces is an object if it can be one, as in Node's own prompt.
 * @param {string} code
 */
function withObjectInParentheses(code) {
  if (!/^\s*\{/.test(code) || !/\}\s*$/.test(code)) return code;
  try {
    acorn.parse(`(${code})`, GRAMMAR);
    return `(${code})`;
  } catch {
    return code;
  }
}

/**
 * @param {string} name
 * @param {string} code
 * @returns {Node}
 */
function parse(name, code) {
  try {
    return acorn.parse(code, GRAMMAR);
  } catch (/** @type {any} */ failure) {
    if (!failure.loc) throw failure;
    const { line, column } = failure.loc;
    const error = new SyntaxError(failure.message.replace(/ \(\d+:\d+\)$/, ` (line ${line}, column ${column + 1})`));
    error.stack = `SyntaxError: ${error.message}\n    at ${name}:${line}:${column + 1}`;
    throw error;
  }
}

/**
 * Each script has one line before the cell's first.
 * @param {string} name
 * @param {string} source
 * @returns {Rewritten}
 */
function rewrite(name, source) {
  const code = withObjectInParentheses(source);
  const program = parse(name, code);
  const rewriter = new Rewriter(code);
  const mode = program.body.some((/** @type {Node} */ node) => node.directive === "use strict") ? '"use strict";' : "";

  rewriter.addProgram(program);
  return {
    variables: rewriter.variables,
    imports: rewriter.imports,
    functions: `${mode}\n${rewriter.functions}`,
    body: `${mode}async (${RESUME}) => {\n${rewriter.body}\n}`,
  };
}

module.exports = { rewrite };
