// What the views share: the page's text, making elements, and calling the server.

export const $ = (selector) => document.querySelector(selector);

// `session`, `settings` and `languages` are as the server gives them. If they are `stale`, they are fetched again.
export const state = { session: null, settings: null, languages: [], stale: true, locale: "en", source: "", target: "" };

export const direction = () => ({ source: state.source, target: state.target });

export function t(key, values = {}) {
  const { catalogues } = state.session;
  const text = catalogues[state.locale][key] || catalogues.en[key] || key;
  return text.replace(/\{(\w+)\}/g, (whole, name) => values[name]?.toLocaleString(locales()) ?? whole);
}

// A catalogue's file may have a name that the browser takes for no language.
export function locales() {
  try {
    return Intl.getCanonicalLocales([state.locale, "en"]);
  } catch {
    return ["en"];
  }
}

// The server writes English. The catalogue has its commonest messages, and the labels of what they name.
export function fromServer(message) {
  const text = state.session ? t(message) : message;
  return text.replace(/`(src_column|tgt_column|encoding)`/g, (_, name) => `“${t(`file.${name}`)}”`);
}

export function nameOf(code) {
  const name =
    state.session.catalogues[state.locale][`language.${code}`] ??
    new Intl.DisplayNames(locales(), { type: "language", fallback: "none" }).of(code) ??
    [...state.languages, ...state.session.suggested].find((one) => one.code === code)?.name;
  return name ? name[0].toUpperCase() + name.slice(1) : code;
}

// A string child becomes a text node, so nothing that a user wrote is ever parsed as HTML.
export function el(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

export const button = (text, onclick, className = "") => el("button", { type: "button", onclick, className }, text);

export const details = (summary, ...children) => el("details", {}, el("summary", {}, summary), ...children);

export function table(headings, rows, className = "") {
  const row = (tag, cells) => el("tr", {}, cells.map((cell) => el(tag, { dir: "auto" }, cell)));
  return el("table", { className }, el("thead", {}, row("th", headings)), el("tbody", {}, rows.map((one) => row("td", one))));
}

export const list = (texts, className = "") => el("ul", { className }, texts.map((text) => el("li", {}, text)));

export const notes = (texts) => texts.length > 0 && list(texts.map(fromServer), "reasons");

export const reasons = (warnings) =>
  warnings.map(({ kind, message }) => t(`warning.${kind}`, { words: message.replace(/^.*? saw /, "") }));

export const doubts = (sentences) =>
  sentences.flatMap(({ q, warnings }) => [el("p", { dir: "auto" }, q), list(reasons(warnings), "reasons")]);

export function say(status, ...content) {
  status.classList.remove("error");
  status.replaceChildren(...content);
}

export function complain(status, message) {
  say(status, fromServer(message));
  status.classList.add("error");
}

// An event handler that shows its failure in `status`.
export const reporting = (status, action) => async (event) => {
  if (event?.type === "submit") event.preventDefault();
  try {
    await action(event);
  } catch (error) {
    complain(status, error.message);
  }
};

export async function request(method, path, fields = {}) {
  const options = { method, headers: { Authorization: `Bearer ${localStorage.getItem("key") ?? ""}` } };
  if (method === "GET") {
    path += `?${new URLSearchParams(fields)}`;
  } else if (fields.file) {
    if (fields.file.size > state.session.maxFileBytes) throw new Error("The text or the file is too large.");
    options.body = new FormData();
    for (const [name, value] of Object.entries(fields)) options.body.append(name, value);
  } else {
    options.body = JSON.stringify(fields);
    options.headers["Content-Type"] = "application/json";
  }
  const response = await fetch(path, options).catch(() => {
    throw new Error("The server does not answer. Is it still running?");
  });
  if (!response.ok) throw Object.assign(new Error((await response.json()).error), { status: response.status });
  return response;
}

export const get = async (path, fields) => (await request("GET", path, fields)).json();
export const post = async (path, fields) => (await request("POST", path, fields)).json();

export const isActive = (job) => ["waiting", "running"].includes(job.state);

// Polls a job until it ends. A phone may lose the network for a while, and the job goes on meanwhile.
export async function follow(job, path, onProgress = () => {}) {
  for (let failures = 0; isActive(job); ) {
    onProgress(job);
    await new Promise((resolve) => setTimeout(resolve, failures ? 2000 : 300));
    try {
      [job, failures] = [await get(path), 0];
    } catch (error) {
      if (error.status || ++failures > 30) throw error;
    }
  }
  if (job.state === "failed") throw new Error(job.error);
  return job;
}
